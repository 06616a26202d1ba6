"""The paths that the file tools may touch: the working folder, less the session's store.

A model chooses these paths, so each is judged by where it really leads, after links. The store is
also recognised by its inode, since a hard link would give it another name.
"""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from kvist.errors import BadValueError, nearest
from kvist.values import storable_text

MAX_ENTRIES = 200_000
_MAX_ENTRIES_FOR_A_HINT = 2000
_STORE_SUFFIXES = ("", "-wal", "-shm", "-journal")

# For a process that serves the sessions of several folders, and so cannot change its own.
working_folder: ContextVar[str] = ContextVar("working_folder", default=".")


class TooManyEntriesError(Exception):
    """A walk gave up before it had seen everything."""


class WorkingFolder:
    """The current folder. Its errors name a path as the user gave it."""

    def __init__(self, store: Path | None) -> None:
        self.root = Path(working_folder.get()).resolve()
        bases = {os.path.abspath(store), os.path.realpath(store)} if store else set()
        files = [base + suffix for base in bases for suffix in _STORE_SUFFIXES]
        self._store_names = {file.casefold() for file in files}
        self._store_inodes = {_inode(file) for file in files} - {None}

    def resolve(self, path: str) -> Path:
        """Where `path` really leads, which need not exist yet."""
        if not path.strip() or "\0" in path:
            raise BadValueError(f"{path!r} is not a path")
        given = self.root / os.path.expanduser(path)
        if refusal := self._refusal(given):
            raise BadValueError(f"{path!r} {refusal}")
        return Path(os.path.realpath(given))

    def find(self, path: str, what: str) -> Path:
        """Where `path` leads, which must exist."""
        real = self.resolve(path)
        try:
            real.stat()
        except (FileNotFoundError, NotADirectoryError):
            close = self._nearest(real, what)
            hint = f"; did you mean {close!r}?" if close else ""
            raise BadValueError(f"there is no {what} {path!r}{hint}") from None
        return real

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def walk(self, top: Path, pattern: str, limit: int) -> Iterator[Path]:
        """The regular files that a glob matches in any letter case, a folder's own ones first.

        As in a shell, only a part that starts with a dot matches a hidden name, and `**` follows
        no link. `Path.glob` would look outside the folder before its results could be checked.
        """
        parts = _parts(pattern)
        waiting = [(top, {0})]  # a folder, and the parts that its entries may match
        while waiting:
            folder, positions = waiting.pop()
            positions |= {n + 1 for n in positions if parts[n] == "**"}
            inner = []
            for entry in _entries(folder):
                if (limit := limit - 1) < 0:
                    raise TooManyEntriesError
                reached = {
                    n if parts[n] == "**" else n + 1 for n in positions if _matches(entry, parts[n])
                }
                path = folder / entry.name
                if not reached or self._refusal(path):
                    continue
                if len(parts) in reached and os.path.isfile(path):
                    yield path
                elif (deeper := reached - {len(parts)}) and os.path.isdir(path):
                    inner.append((path, deeper))
            waiting += reversed(inner)

    def _refusal(self, path: Path) -> str | None:
        real = Path(os.path.realpath(path))
        # At a loop, `realpath` gives up and leaves the later links as they are.
        if os.path.realpath(real) != str(real):
            return "leads through a loop of links"
        if not real.is_relative_to(self.root):
            return "is outside the working folder"
        start = len(self.root.parts) - 1
        if (
            ".kvist" in map(str.casefold, real.parts[start:] + path.parts[start:])
            or str(real).casefold() in self._store_names
            or _inode(real) in self._store_inodes
        ):
            return "belongs to Kvist's store, which file tools may not touch"
        return None

    def _nearest(self, missing: Path, what: str) -> str | None:
        found: list[Path] = []
        with contextlib.suppress(TooManyEntriesError):
            found.extend(self.walk(missing.parent, "*", _MAX_ENTRIES_FOR_A_HINT))
            found.extend(self.walk(self.root, "**", _MAX_ENTRIES_FOR_A_HINT))
        names = [self.name(path) for path in found]
        folders = {parent.as_posix() for name in names for parent in PurePath(name).parents[:-1]}
        known = sorted(folders) if what == "folder" else names
        if what == "file or folder":
            known += sorted(folders)
        elsewhere = (name for name in known if PurePath(name).name == missing.name)
        return next(elsewhere, None) or nearest(self.name(missing), known)


def _inode(path: str | Path) -> tuple[int, int] | None:
    """Found without opening the file: closing it would drop SQLite's locks on it."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _parts(pattern: str) -> list[str]:
    """A glob's parts. No `**` is last or beside another."""
    glob = PurePath(pattern.casefold())
    if glob.anchor or ".." in glob.parts:
        raise BadValueError(f"the pattern {pattern!r} must stay inside the folder that is listed")
    parts: list[str] = []
    for part in glob.parts:
        if part.startswith("**") and parts[-1:] != ["**"]:
            parts.append("**")
        if part != "**":
            parts.append(part)  # so `**.md` reads as `**/*.md`
    return parts if parts and parts[-1] != "**" else [*parts, "*"]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Those with a name that survives being stored, in order. An unreadable folder has none."""
    try:
        with os.scandir(folder) as entries:
            usable = [entry for entry in entries if storable_text(entry.name) == entry.name]
    except OSError:
        return []
    return sorted(usable, key=lambda entry: entry.name)


def _matches(entry: os.DirEntry[str], part: str) -> bool:
    if entry.name.startswith(".") and not part.startswith("."):
        return False
    if part == "**":
        return entry.is_dir(follow_symlinks=False)
    name = entry.name.casefold()
    return name == part or fnmatchcase(name, part)
