"""Choose a command's store, and write follow-up commands that use the same one."""

import os
import re
import shlex
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from kvist.cli.options import DEFAULT_STORE, Invocation
from kvist.errors import KvistError, nearest
from kvist.stores.lists import likely_ids
from kvist.stores.opening import is_path, open_store
from kvist.stores.protocol import SessionRecord, Store

_LOAD_NO_APP = "ls", "log"  # of the commands that are ever suggested


class ChosenStore:
    """The open store: from `--store`, the app (`own`), `KVIST_STORE` or the default, in that order.

    Without `create`, a store that does not exist reads as empty, and no file is made.
    """

    def __init__(
        self,
        invocation: Invocation,
        own: str | os.PathLike[str] | Store | None = None,
        *,
        create: bool,
    ) -> None:
        settings = invocation.store, own, os.environ.get("KVIST_STORE") or DEFAULT_STORE
        where = next(setting for setting in settings if setting is not None)
        self._invocation, self._where, self._is_own = invocation, where, where is own
        if isinstance(where, Store):
            self.store, self.name = where, "the app's store"
        else:
            self.store = open_store(None if not create and _is_missing(str(where)) else where)
            self.name = getattr(self.store, "url", str(where))
            invocation.cleanup.callback(self.store.close)
        if hurry := getattr(self.store, "hurry", None):
            _call_on_interrupt(hurry, invocation.cleanup)

    def record(self, id: str) -> SessionRecord:
        """Find a session, or raise an error that suggests the nearest id."""
        if record := self.store.find(id):
            return record
        close = nearest(id, likely_ids(self.store, id))
        hint = f"did you mean {close!r}?" if close else f"`{self.command('ls')}` lists them"
        if _is_missing(self.name) and not hasattr(self.store, "path"):
            hint = "there is no such store, so check the folder or give --store"
        raise KvistError(f"unknown session {id!r} in {self.name}; {hint}")

    def command(self, name: str, *words: str, **options: object) -> str:
        """Write a command that uses this store, for the user to paste into the same shell."""
        way = self._store_option(name)
        quoted = {option: shlex.quote(str(value)) for option, value in options.items()} | way
        flags = [f"--{option.replace('_', '-')} {value}" for option, value in quoted.items()]
        rest = list(map(shlex.quote, words))
        dashed = any(word.startswith("-") for word in words)
        return " ".join(["kvist", name, *([*flags, "--", *rest] if dashed else [*rest, *flags])])

    def _store_option(self, command: str) -> dict[str, str]:
        """Return the shell-quoted option that selects this store. It never holds a password."""
        app = {"app": shlex.quote(self._invocation.app)} if self._invocation.app else {}
        if path := getattr(self.store, "path", None):
            usual = os.path.join(self._invocation.folder, DEFAULT_STORE)
            is_found = str(path) == usual and not os.environ.get("KVIST_STORE")
            return {} if is_found else {"store": shlex.quote(str(path))}
        if not (url := getattr(self.store, "url", None)):
            return app
        if getattr(self.store, "has_secret", False):
            for variable in "KVIST_STORE", *sorted(os.environ):
                if os.environ.get(variable) == self._where and re.fullmatch(r"\w+", variable):
                    return {"store": f'"${variable}"'}
            if self._is_own and command not in _LOAD_NO_APP:
                return app
        return {"store": shlex.quote(url)}


def store_without_app(invocation: Invocation, *, create: bool = False) -> ChosenStore:
    """Open the store for a command that never loads an app."""
    hint = "; if it has its own store, give --store" if invocation.store is None else ""
    invocation.ignores(f"the app is not loaded{hint}", app=invocation.app)
    invocation.ignores("this command calls no model", model=invocation.model)
    return ChosenStore(invocation, create=create)


def store_of_app(invocation: Invocation) -> ChosenStore:
    """Open the store. The app is loaded only if it is needed to say where the store is."""
    own, invocation = None, only_for_its_store(invocation)
    if invocation.app is not None:
        from kvist.cli import apps

        own = apps.load(invocation.app, invocation.folder, invocation.terminal)._where
    return ChosenStore(invocation, own, create=False)


def only_for_its_store(invocation: Invocation) -> Invocation:
    """For a command that calls no model, and needs the app only to say where the store is."""
    invocation.ignores("this command calls no model", model=invocation.model)
    if invocation.store is None:
        return replace(invocation, model=None)
    invocation.ignores("here it only says where the store is, as --store does", app=invocation.app)
    return replace(invocation, model=None, app=None)


def _call_on_interrupt(hurry: Callable[[], None], cleanup: ExitStack) -> None:
    """Call `hurry` on Ctrl-C and SIGTERM, before the usual handler.

    A driver that waits for its database blocks its event loop, so cancelling it has no effect.
    `hurry` makes the store stop waiting.
    """

    def interrupt(usual: Callable[..., object], *arguments: object) -> None:
        hurry()
        usual(*arguments)

    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGINT, signal.SIGTERM:
            if callable(usual := signal.getsignal(number)):
                signal.signal(number, partial(interrupt, usual))
                cleanup.callback(signal.signal, number, usual)


def _is_missing(where: str) -> bool:
    if not where.strip() or not is_path(where):
        return False  # opening it gives the right error
    try:
        os.stat(os.path.expanduser(where))
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
