"""The default app of the command line: one assistant, and tools for the working folder."""

from kvist.app.agent import Agent
from kvist.environment import Environment
from kvist.oracles.names import default_model

_TOOLS = ["read_file", "list_files", "search_files", "write_file", "now"]


def builtin_app() -> Environment:
    assistant = Agent(
        "assistant",
        "You are a helpful assistant. Do what is asked, and reply with the result alone.",
        model=default_model(),
        description="Answers questions, and writes, summarises, translates and explains text.",
    )
    return Environment([assistant], _TOOLS)
