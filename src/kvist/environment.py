"""`Environment`: an app's agents, tools and tasks, with the store that its sessions share."""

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
    """An app: its agents, tools and tasks, and the store that keeps its sessions.

    Each of the first four arguments is a list, or a dict by name. The environment keeps it as a
    dict under the same name, as in `env.agents["guide"]`. Use it in a `with` block, or call
    `close`.

    Args:
        agents: The `Agent`s.
        tools: What programs can call, and agents can name: functions, `Tool`s, `MCPServer`s and
            names of built-in tools.
        tasks: The `Task`s.
        templates: Named `Template`s, which others can include.
        programs: Programs by name, so that `session.turn(env.programs[name])` runs one.
        store: The path of a SQLite file, a `postgresql://` URL, or a `Store`. Without one,
            sessions live in memory.
        namespaces: The rights that programs have to shared state, as for an `Agent`.

    Example:
        ```python
        from kvist import Environment

        with Environment(store="app.db") as env:
            env.session("s1").turn("set city = Oslo")

        with Environment(store="app.db") as env:  # any process, any time later
            assert env.session("s1").scope == {"city": "Oslo"}
        ```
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
        """Load the app in an agent folder.

        Args:
            folder: The folder, with its YAML files and tools.
            store: As for `Environment`.
            env_vars: What tools that were written for Hugin read as `env_vars`.
        """
        from kvist.folders.loading import registries_in  # most apps never need it

        env = cls(**registries_in(folder, env_vars or {}), store=store)
        env._origin = {"app": storable_text(os.path.abspath(folder))}
        return env

    @cached_property
    def store(self) -> Store:
        """The `Store`. It is opened on first use, so that importing an app touches no file."""
        return open_store(self._where)

    def session(
        self,
        id: str | None = None,
        *,
        io: IO | None = None,
        compiler: Compiler | None = None,
        memory: str | None = None,
    ) -> Session:
        """Open a session, or begin one if the store has none with this id.

        Args:
            id: Any line of up to 200 characters. The default is a random one.
            io: How the session talks to a person. Without one, it pauses at each question.
            compiler: As for `Session`.
            memory: Confines a new session to this scope of long-term memory, for good.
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
        """Open the store's long-term memory.

        Args:
            scope: The part of it to read and write, such as one customer's.
        """
        return Memory(self.store, scope)

    def import_session(self, path: str | os.PathLike[str], id: str | None = None) -> Session:
        """Add a session that `Session.export` saved to the store, and open it.

        Args:
            path: The export.
            id: The id to give it. The default is the one that it had.
        """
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
