"""What sessions share: the registries and a store."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from kvist.app.agent import Agent
from kvist.app.io import IO
from kvist.app.registry import (
    Named,
    ObjectsBySession,
    SessionObjects,
    instances_by_name,
    tools_by_name,
)
from kvist.app.task import Task
from kvist.app.templates import Template
from kvist.app.toolboxes import toolsets_in
from kvist.compiler.protocol import Compiler
from kvist.engine.tool_context import DEFAULT_SCOPE
from kvist.errors import KvistError, ProgramError
from kvist.history.exports import import_session
from kvist.language.parser import parse
from kvist.language.program import Program
from kvist.oracles.protocol import Oracle
from kvist.sessions.session import Runtime, Session
from kvist.stores.opening import open_store
from kvist.stores.protocol import Store
from kvist.tools.memory import Memory
from kvist.tools.shared_state import rights_of
from kvist.values import Json, storable_text


class Environment:
    """An app. `store` is a SQLite path or a `Store`; without one, sessions live in memory.

    `namespaces` is the rights that programs have to shared state.
    """

    def __init__(
        self,
        agents: Named[Agent] = None,
        tools: Named[Any] = None,
        tasks: Named[Task] = None,
        templates: Named[Template] = None,
        *,
        programs: Mapping[str, Program | str] | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        namespaces: Mapping[str, str] | None = None,
    ) -> None:
        self.agents = instances_by_name(Agent, agents)
        self.tools = tools_by_name(tools)
        self.tasks = instances_by_name(Task, tasks)
        self.templates = instances_by_name(Template, templates)
        if not isinstance(programs, Mapping | None):
            raise KvistError(f"programs= takes a dict of names and programs, not {programs!r}")
        self.programs = {name: _parsed(name, given) for name, given in (programs or {}).items()}
        self.namespaces = rights_of(namespaces, "the app")
        self._where = store
        self._objects: ObjectsBySession = {}
        self._model: str | Oracle | None = None
        self._origin: dict[str, Json] = {}

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        store: str | os.PathLike[str] | Store | None = None,
        env_vars: Mapping[str, Any] | None = None,
    ) -> Self:
        """The app in a folder. `env_vars` is for tools that were written for Hugin."""
        from kvist.folders.loading import registries_in  # most apps never need it

        env = cls(**registries_in(folder, env_vars or {}), store=store)
        env._origin = {"app": storable_text(os.path.abspath(folder))}
        return env

    @cached_property
    def store(self) -> Store:
        """Opened on first use, so that importing an app touches no file."""
        return open_store(self._where)

    def session(
        self,
        id: str | None = None,
        *,
        io: IO | None = None,
        compiler: Compiler | None = None,
        memory: str | None = None,
    ) -> Session:
        """Open a session, or begin one. With no `io`, it pauses at each question.

        `memory` confines a new session to that scope of long-term memory, for good.
        """
        runtime = Runtime(self.agents, self.tools, io)
        runtime.tasks, runtime.templates = dict(self.tasks), dict(self.templates)
        runtime._model, runtime._objects = self._model, SessionObjects("", self._objects)
        runtime.namespaces = self.namespaces
        session = Session(compiler, runtime)._attach(self.store, id, self._origin)
        if memory is not None:
            session._confine(memory)
        return session

    def memory(self, scope: str = DEFAULT_SCOPE) -> Memory:
        """One scope of the store's long-term memory."""
        return Memory(self.store, scope)

    def import_session(self, path: str | os.PathLike[str], id: str | None = None) -> Session:
        """Add the session that `Session.export` saved, under its own id unless given another."""
        return self.session(import_session(self.store, path, id))

    def close(self) -> None:
        """Close connections to tool servers, and the store unless it was handed in ready-made."""
        for toolset in toolsets_in(self.tools.values(), self.agents.values()):
            toolset.close()
        if "store" in vars(self) and self.store is not self._where:
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parsed(name: str, given: Program | str) -> Program:
    try:
        return given if isinstance(given, Program) else parse(given)
    except ProgramError as error:
        raise KvistError(f"program {name!r}, {error}") from None
