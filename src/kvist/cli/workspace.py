"""Open a session with the app, the model and the working folder that it needs.

`kvist resume ID` must work from any folder, with no other options. So the store keeps these three
as the session's origin, and `WorkspaceFactory.open` restores them. Options on the command line
override the origin.
"""

import os
from contextlib import chdir, suppress
from dataclasses import dataclass, replace

from kvist.app.catalog import RuntimeCatalog
from kvist.app.reach import Reach, reach_of
from kvist.cli import apps
from kvist.cli.options import Invocation
from kvist.cli.stores import ChosenStore
from kvist.cli.terminal import Terminal
from kvist.core.changes import Change
from kvist.core.state import State
from kvist.environment import Environment
from kvist.errors import KvistError
from kvist.history.results import Result, result_of
from kvist.language.program import Program
from kvist.oracles.names import default_model, oracle_named
from kvist.sessions.detaching import queue_of
from kvist.sessions.hosting import BUILTIN, HostedApp
from kvist.sessions.saved import SavedPrograms
from kvist.sessions.session import Session
from kvist.sessions.steering import checked_metadata
from kvist.stores.ids import checked_id
from kvist.values import Json, storable_text


@dataclass
class Workspace:
    """An open session, with its app, its store and the terminal.

    `env` is empty if the session was made from Python and the user gave no `--app`.
    """

    terminal: Terminal
    stored: ChosenStore
    env: Environment
    session: Session

    @property
    def state(self) -> State:
        with self.session._state() as state:
            return state

    @property
    def changes(self) -> list[Change]:
        """Those of the last turn's plans, as they stand."""
        state = self.state
        if state.preview:
            return state.preview.changes()
        return state.turns[-1].changes if state.turns else []

    @property
    def last_result(self) -> Result:
        with self.session._state() as state:
            return result_of(state, state.turns[-1], self.catalog.typed)

    @property
    def catalog(self) -> RuntimeCatalog:
        return RuntimeCatalog(self.session.runtime)

    @property
    def has_app(self) -> bool:
        return "app" in self.env._origin

    @property
    def queue(self) -> str | None:
        return queue_of(self.session._handle)

    @property
    def model(self) -> str:
        return str(self.env._model or default_model())

    def dependencies(self, program: Program) -> Reach:
        return reach_of(program, self.catalog, self.state)

    def command(self, name: str, *words: str, **options: object) -> str:
        """Write a command about this session, for the user to paste."""
        return self.stored.command(name, self.session.id, *words, **options)

    def describe(self, metadata: dict[str, Json]) -> None:
        """Give the session this metadata. It raises if the session has other values."""
        if metadata:
            self.session._handle.metadata = checked_metadata(metadata)
            self.session._load()

    def remember(self) -> None:
        """Save this run's `--app` and `--model` in the session's origin."""
        record = self.stored.store.find(self.session.id)
        if record and self.has_app and record.origin != self.env._origin:
            self.stored.store.remember(record.id, self.env._origin)

    def drop_if_unused(self) -> None:
        """Remove a session that has had no turn, as when its compile looked and then failed."""
        with suppress(KvistError):  # the store may be what broke
            if self.session._handle.last_seen.turns or not self.stored.store.find(self.session.id):
                return
            if not self.state.turns:
                self.stored.store.remove(self.session.id)


class WorkspaceFactory:
    """Checks `--app`, `--model` and `--store` once, and then opens sessions with them."""

    def __init__(self, invocation: Invocation, *, create: bool) -> None:
        self._invocation = invocation
        self._given: dict[str, Json] = {}
        self._env = None
        if invocation.model is not None:
            oracle_named(invocation.model)
            self._given["model"] = _absolute_model(invocation.model)
        if invocation.app is not None:
            self._env = apps.load(invocation.app, invocation.folder, invocation.terminal)
            self._given |= {"app": apps.absolute(invocation.app), "imports": invocation.folder}
        own = self._env._where if self._env else None
        self.stored = ChosenStore(invocation, own, create=create)

    def open(self, id: str | None, request: str | None = None) -> Workspace:
        """Open or create a session: load its app, and change to its working folder.

        A new session for a `request` that names a saved program gets those of that program.
        """
        record = self.stored.store.find(checked_id(id)) if id is not None else None
        origin = {"folder": self._invocation.folder, "default_model": default_model()}
        origin |= (record.origin if record else self._new_origin(request)) | self._given
        origin["folder"] = self._enter(origin["folder"])
        if origin["default_model"] != default_model():
            os.environ["KVIST_MODEL"] = origin["default_model"]
        env = self._env or Environment()
        if not self._env and "app" in origin:
            imports = origin.get("imports", origin["folder"])
            env = apps.load(origin["app"], imports, self._invocation.terminal)
        env._model = origin.get("model")
        env._origin = {key: storable_text(value) for key, value in origin.items()}
        return self._workspace(env, id)

    def _new_origin(self, request: str | None) -> dict[str, Json]:
        saved, name = SavedPrograms(lambda: self.stored.store), (request or "").strip()
        return {"app": BUILTIN} | (saved._origin(name) if not self._env and name in saved else {})

    def hosted(self) -> HostedApp:
        """Return the given app, or the built-in one, for a process that serves many sessions."""
        env = self.open(None).env
        return HostedApp(env.store, env.session, env._origin, env.programs, bool(self._env))

    def open_without_app(self, id: str) -> Workspace:
        """Open an existing session to answer or cancel it. No app code runs."""
        bare = Environment()
        bare._redactor = (self._env or bare)._redactor
        return self._workspace(bare, self.stored.record(id).id)

    def _workspace(self, env: Environment, id: str | None) -> Workspace:
        env.store = self.stored.store
        return Workspace(self._invocation.terminal, self.stored, env, env.session(id))

    def _enter(self, folder: str) -> str:
        here = self._invocation.folder
        if folder == storable_text(here):
            return here
        try:
            self._invocation.cleanup.enter_context(chdir(folder))
        except OSError as error:
            if self._env:
                return here
            raise KvistError(
                f"the session's working folder {folder} cannot be entered ({error.strerror}); "
                "to go on in this one, give --app (the built-in app is --app builtin)"
            ) from None
        self._invocation.terminal.note((f"Working in {folder}", "dim"))
        return folder


def scratch_workspace(invocation: Invocation) -> Workspace:
    """Open a new session in memory, for a command that runs nothing."""
    invocation.ignores("this command opens no store", store=invocation.store)
    return WorkspaceFactory(replace(invocation, store=":memory:"), create=True).open(None)


def _absolute_model(model: str) -> str:
    provider, _, path = model.partition(":")
    is_file = provider == "local" and os.path.exists(path)
    return f"local:{os.path.abspath(path)}" if is_file else model
