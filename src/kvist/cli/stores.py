"""Which store a command uses, and the commands that lead back to it."""

import os
import shlex

from kvist.cli.invocation import DEFAULT_STORE, Invocation
from kvist.errors import KvistError, nearest
from kvist.stores.opening import open_store
from kvist.stores.protocol import SessionRecord, Store


class ChosenStore:
    """`own` is the app's setting. Without `create`, a store that is not there reads as empty."""

    def __init__(
        self,
        invocation: Invocation,
        own: str | os.PathLike[str] | Store | None = None,
        *,
        create: bool,
    ) -> None:
        settings = invocation.store, own, os.environ.get("KVIST_STORE") or DEFAULT_STORE
        where = next(setting for setting in settings if setting is not None)
        self._invocation = invocation
        if isinstance(where, Store):
            self.store, self.name = where, "the app's store"
            return
        self.name = str(where)
        self.store = open_store(None if not create and _is_missing(self.name) else where)
        invocation.cleanup.callback(self.store.close)

    def record(self, id: str) -> SessionRecord:
        if record := self.store.find(id):
            return record
        close = nearest(id, [record.id for record in self.store.sessions()])
        hint = f"did you mean {close!r}?" if close else f"`{self.command('ls')}` lists them"
        if _is_missing(self.name) and not hasattr(self.store, "path"):
            hint = "there is no such store, so check the folder or give --store"
        raise KvistError(f"unknown session {id!r} in {self.name}; {hint}")

    def command(self, name: str, *words: str, **options: object) -> str:
        """A command to paste into the shell that this one was typed in."""
        path = getattr(self.store, "path", None)
        usual = os.path.join(self._invocation.folder, DEFAULT_STORE)
        if path and (str(path) != usual or os.environ.get("KVIST_STORE")):
            options["store"] = path
        elif not path and self._invocation.app:
            options["app"] = self._invocation.app
        flags = [
            word
            for option, value in options.items()
            for word in (f"--{option.replace('_', '-')}", str(value))
        ]
        dashed = any(word.startswith("-") for word in words)
        return shlex.join(
            ["kvist", name, *([*flags, "--", *words] if dashed else [*words, *flags])]
        )


def store_without_app(invocation: Invocation, *, create: bool = False) -> ChosenStore:
    """For the commands that never load an app."""
    if invocation.app is not None and invocation.store is None:
        invocation.terminal.note("The app is not loaded: if it has its own store, give --store.")
    return ChosenStore(invocation, create=create)


def _is_missing(where: str) -> bool:
    if not where.strip() or "://" in where:
        return False  # opening it gives the right error
    try:
        os.stat(os.path.expanduser(where))
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
