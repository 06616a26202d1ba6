"""LLM agents and plain-language programs on an append-only history."""

from kvist.core.budget import Budget
from kvist.core.conversation import Message, Reply, Request, ToolUse, Usage
from kvist.core.directives import Ask, Wait
from kvist.core.questions import Question
from kvist.engine.agent import Agent
from kvist.engine.compiling.llm import LLMCompiler
from kvist.engine.compiling.protocol import Compiler, StubCompiler
from kvist.engine.io import IO, ClickIO, ScriptedIO
from kvist.engine.results import Result
from kvist.engine.runtime import Runtime
from kvist.engine.session import Session
from kvist.environment import Environment
from kvist.errors import KvistError, OracleError, SessionBusyError
from kvist.language.program import Instruction, Program
from kvist.oracles.protocol import Oracle
from kvist.stores.protocol import Store
from kvist.tools.context import Context
from kvist.tools.definition import Tool, tool

__all__ = [
    "IO",
    "Agent",
    "Ask",
    "Budget",
    "ClickIO",
    "Compiler",
    "Context",
    "Environment",
    "Instruction",
    "KvistError",
    "LLMCompiler",
    "Message",
    "Oracle",
    "OracleError",
    "Program",
    "Question",
    "Reply",
    "Request",
    "Result",
    "Runtime",
    "ScriptedIO",
    "Session",
    "SessionBusyError",
    "Store",
    "StubCompiler",
    "Tool",
    "ToolUse",
    "Usage",
    "Wait",
    "tool",
]
