"""`Environment`: an app's agents, tools and tasks, with the store that its sessions share."""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from kvist.app.agent import Agent
from kvist.app.deps import DepsSource
from kvist.app.hooks import Hooks, checked_hooks
from kvist.app.io import IO
from kvist.app.redaction import Redactor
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
from kvist.engine.draining import wind_down
from kvist.engine.resources import Resources
from kvist.engine.tool_context import DEFAULT_SCOPE
from kvist.errors import KvistError, ProgramError
from kvist.history.exports import import_session
from kvist.language.parser import parse
from kvist.language.program import Program
from kvist.oracles.protocol import Oracle
from kvist.sessions.handle import SessionHandle
from kvist.sessions.recent import RecentStates
from kvist.sessions.saved import SavedPrograms
from kvist.sessions.session import Runtime, Session
from kvist.sessions.steering import checked_metadata
from kvist.stores.ids import checked_id, new_id
from kvist.stores.opening import open_store
from kvist.stores.protocol import Store
from kvist.threads import in_thread, is_on_a_loop, off_loop
from kvist.tools.memory import Memory
from kvist.tools.shared_state import rights_of
from kvist.values import Json, storable_text

if TYPE_CHECKING:
    from kvist.history.listing import SessionPage
    from kvist.sessions.removal import Removal


class Environment:
    """An app: its agents, tools and tasks, and the store that keeps its sessions.

    Each of the first four arguments is a list, or a dict by name. The environment keeps it as a
    dict under the same name, as in `env.agents["guide"]`. Use it in a `with` or `async with`
    block, or call `close`.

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
        max_threads: How many sync tools may run at once, in all its sessions. Further calls queue.
            The default is `KVIST_MAX_THREADS`, or else 64.
        max_parallel: How many passes of one parallel loop may be under way at once. The default is
            `KVIST_MAX_PARALLEL`, or else 256.
        grace: The seconds that running tools get to finish, on SIGTERM and on closing. The default
            is `KVIST_GRACE`, or else 9.
        deps: A function, sync or async, that builds `context.deps` from a session's metadata.
            Kvist calls it each time that a session runs, in whichever process that is.
        hooks: `Hooks` that watch, change or refuse each model call and tool call.
        redact: A function from text to text. Input, tools' results and exceptions go through it
            once, before they are logged or used.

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
        max_threads: int | None = None,
        max_parallel: int | None = None,
        grace: float | None = None,
        deps: Callable[[dict[str, Any]], Any] | None = None,
        hooks: Sequence[Hooks] = (),
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self.agents = instances_by_name(Agent, agents)
        self.tools = tools_by_name(tools)
        self.tasks = instances_by_name(Task, tasks)
        self.templates = instances_by_name(Template, templates)
        if not isinstance(programs, Mapping | None):
            raise KvistError(f"programs= takes a dict of names and programs, not {programs!r}")
        self.programs = {name: _parsed(name, given) for name, given in (programs or {}).items()}
        self.namespaces = rights_of(namespaces, "the app")
        self._where, self._opening = store, threading.Lock()
        self._store: Store | None = None
        self._resources = Resources(max_threads, max_parallel, grace)
        self._objects: ObjectsBySession = {}
        self._recent = RecentStates()
        self._model: str | Oracle | None = None
        self._origin: dict[str, Json] = {}
        if deps is not None and not callable(deps):
            raise KvistError(
                "Environment's deps= takes a function of a session's metadata; "
                "an object goes in env.session(deps=)"
            )
        self._build_deps, self._hooks = deps, checked_hooks(hooks)
        self._redactor = Redactor(redact)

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

    @property
    def store(self) -> Store:
        """The `Store`. It is opened on first use, so that importing an app touches no file."""
        if self._store is None:
            with self._opening:
                if self._store is None:
                    self._store = open_store(self._where)
        return self._store

    @store.setter
    def store(self, store: Store) -> None:
        self._store = store

    @property
    def saved(self) -> SavedPrograms:
        """The programs that `Session.save` has kept in the store, by name. `del` removes one."""
        return SavedPrograms(lambda: self.store)

    def session(
        self,
        id: str | None = None,
        *,
        io: IO | None = None,
        compiler: Compiler | None = None,
        memory: str | None = None,
        deps: Any = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Session:
        """Open a session, or begin one if the store has none with this id.

        Inside a running event loop, the log is read only when the session is first used, so that
        this does not block. With `memory`, it does block: use `asession` there.

        Args:
            id: Any line of up to 200 characters. The default is a random one.
            io: How the session talks to a person. Without one, it pauses at each question.
            compiler: As for `Session`.
            memory: Confines a new session to this scope of long-term memory, for good.
            deps: What tools and instructions get as `context.deps`, in place of what the
                environment would build. It is never logged or sent to a model.
            metadata: JSON to store with the session, such as its tenant and its user.

        Raises:
            KvistError: The session exists, and has another value for a key of `metadata`.
        """
        runtime = Runtime(self.agents, self.tools, io)
        runtime._hooks, runtime._redactor = self._hooks, self._redactor
        runtime.tasks, runtime.templates = dict(self.tasks), dict(self.templates)
        runtime._model, runtime._objects = self._model, SessionObjects("", self._objects)
        runtime.namespaces, runtime._deps = self.namespaces, DepsSource(deps, self._build_deps)
        id = new_id() if id is None else checked_id(id)
        handle = SessionHandle(lambda: self.store, id, self._origin, self._resources, self._recent)
        handle.metadata = {} if metadata is None else checked_metadata(metadata)
        session = Session(compiler, runtime)._attach(handle)
        if not is_on_a_loop():
            session._load()
        if memory is not None:
            session._confine(memory)
        return session

    async def asession(
        self,
        id: str | None = None,
        *,
        io: IO | None = None,
        compiler: Compiler | None = None,
        memory: str | None = None,
        deps: Any = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Session:
        """The async form of `session`."""
        return await self._off_loop(
            lambda: self.session(
                id, io=io, compiler=compiler, memory=memory, deps=deps, metadata=metadata
            )
        )

    def sessions(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        status: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> "SessionPage":
        """List sessions, the newest first, a page at a time.

        Writes between two pages make no session be skipped or repeated.

        Args:
            where: Only sessions whose metadata has all these values. `7` is not `"7"`.
            status: Only those with this status, or with `died` those whose process died.
            limit: The most sessions on the page, up to 1,000.
            after: The `cursor` of the page before.

        Example:
            ```python
            from kvist import Environment

            env = Environment()
            env.session("s1", metadata={"user": "ann"}).turn("ask Which order? -> order")
            [found] = env.sessions({"user": "ann"}, status="waiting").sessions
            assert (found.id, found.questions[0].text) == ("s1", "Which order?")
            ```
        """
        from kvist.history.listing import page_of

        return page_of(self.store, where, status, limit, after)

    async def asessions(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        status: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> "SessionPage":
        """The async form of `sessions`."""
        threads = self._resources.store_threads
        return await off_loop(
            threads, lambda: self.sessions(where, status=status, limit=limit, after=after)
        )

    def remove_sessions(self, where: Mapping[str, Any], *, memory: str | None = None) -> "Removal":
        """Erase the sessions that have this metadata, their forks, and all that they saved.

        One that is running is cancelled first. After a crash or an error, call it again. A SQLite
        file is then rebuilt, and other writers wait for that.

        Args:
            where: As for `sessions`. It must not be empty.
            memory: A scope of long-term memory to empty too, whoever saved to it.

        Raises:
            SessionBusyError: A session's process did not stop within 35 seconds.
            StoreError: The bytes could not be overwritten, as on a full disk.

        Example:
            ```python
            from kvist import Environment

            env = Environment()
            env.session("s1", metadata={"user": "ann"}).turn("say Hello")
            assert env.remove_sessions({"user": "ann"}).sessions == ["s1"]
            ```
        """
        from kvist.sessions.removal import remove_sessions

        try:
            return remove_sessions(self.store, where, memory, self._objects)
        finally:
            self._recent.clear()

    async def aremove_sessions(
        self, where: Mapping[str, Any], *, memory: str | None = None
    ) -> "Removal":
        """The async form of `remove_sessions`."""
        return await in_thread(self.remove_sessions, where, memory=memory)

    def memory(self, scope: str = DEFAULT_SCOPE) -> Memory:
        """Open the store's long-term memory.

        Args:
            scope: The part of it to read and write, such as one customer's.
        """
        return Memory(self.store, scope, redactor=self._redactor)

    def import_session(self, path: str | os.PathLike[str], id: str | None = None) -> Session:
        """Add a session that `Session.export` saved to the store, and open it.

        Args:
            path: The export.
            id: The id to give it. The default is the one that it had.
        """
        return self.session(import_session(self.store, path, id))

    async def aimport_session(self, path: str | os.PathLike[str], id: str | None = None) -> Session:
        """The async form of `import_session`."""
        return await self._off_loop(self.import_session, path, id)

    def close(self) -> None:
        """Close connections to tool servers, and the store unless it was handed in ready-made.

        First, tools whose callers have left get `grace` seconds to finish, except after Ctrl-C.
        """
        is_hurried = type(sys.exception()) is KeyboardInterrupt
        wind_down(self._resources, 0 if is_hurried else self._resources.grace)
        self._resources.is_closing = False
        for toolset in toolsets_in(self.tools.values(), self.agents.values()):
            toolset.close()
        self._recent.clear()
        if self._store is not None and self._store is not self._where:
            self._store.close()

    async def aclose(self) -> None:
        """Stop the runs that are under way, give their tools `grace` seconds, and `close`."""
        self._resources.is_closing = True
        await in_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _off_loop(self, function: Callable[..., Session], *args: object) -> Session:
        return await off_loop(self._resources.store_threads, function, *args)


def _parsed(name: str, given: Program | str) -> Program:
    try:
        return given if isinstance(given, Program) else parse(given)
    except ProgramError as error:
        raise KvistError(f"program {name!r}, {error}") from None
