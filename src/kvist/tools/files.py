"""The built-in tools that read and write text files in the working folder."""

import codecs
import contextlib
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from kvist.errors import BadValueError, KvistError
from kvist.saving import replace_file
from kvist.text import decode
from kvist.tools.context import Context
from kvist.tools.definition import tool
from kvist.tools.working_folder import MAX_ENTRIES, TooManyEntriesError, WorkingFolder

MAX_READ_BYTES = 10_000_000
MAX_WRITE_BYTES = 100_000_000
MAX_FILES = 10_000
MAX_MATCHES = 500
MAX_LINE = 300
_SNIFF_BYTES = 4096


@tool(idempotent=True)
def read_file(path: str, *, context: Context) -> str:
    """Read a text file and return its text."""
    with _reporting("read", path):
        file = WorkingFolder(context._store_path).find(path, "file")
        text, cut = _read(file, path, MAX_READ_BYTES)
    return f"{text}\n[cut: only the first {MAX_READ_BYTES:,} bytes are shown]" if cut else text


@tool(idempotent=True)
def list_files(path: str = ".", pattern: str = "*", *, context: Context) -> list[str]:
    """List the text files in a folder that match a pattern such as *.txt (** for subfolders)."""
    with _reporting("list", path):
        folder = WorkingFolder(context._store_path)
        top = folder.find(path or ".", "folder")
        os.scandir(top).close()  # a walk passes over what it cannot list
        files = filter(is_text, folder.walk(top, pattern, MAX_ENTRIES))
        return _capped(map(folder.name, files), MAX_FILES, "files")


@tool(idempotent=True)
def search_files(pattern: str, path: str = ".", *, context: Context) -> list[str]:
    """Find the lines that contain some text, in a file or in all the files under a folder."""
    if not pattern.strip():
        raise BadValueError("the text to search for is empty")
    with _reporting("search", path):
        folder = WorkingFolder(context._store_path)
        top = folder.find(path or ".", "file or folder")
        if top.is_dir():
            os.scandir(top).close()
            matches = _search_folder(folder, top, pattern)
        else:
            matches = _search_file(top, path, pattern)
        return _capped(matches, MAX_MATCHES, "matches")


@tool(approve=True)
def write_file(path: str, text: str, *, context: Context) -> str:
    """Save text to a file, replacing what was in it."""
    data = text.encode()
    if len(data) > MAX_WRITE_BYTES:
        raise BadValueError(f"cannot write {path!r}: the text is over {MAX_WRITE_BYTES:,} bytes")
    if path.endswith(("/", os.sep)):
        raise BadValueError(f"{path!r} names a folder, not a file")
    with _reporting("write", path):
        file = WorkingFolder(context._store_path).resolve(path)
        try:
            mode = _regular_mode(file, path)
        except FileNotFoundError:
            mode = None
            file.parent.mkdir(parents=True, exist_ok=True)
        if mode is not None and not os.access(file, os.W_OK):
            raise BadValueError(f"cannot write {path!r}: it is read-only")
        replace_file(file, data)
    return f"Wrote {len(text)} character{'' if len(text) == 1 else 's'} to {path}"


@contextlib.contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    """The system's own message would name the absolute path, or a temporary one."""
    try:
        yield
    except OSError as error:
        raise BadValueError(f"cannot {verb} {path!r}: {error.strerror or error}") from None


def _regular_mode(file: Path, name: str) -> int:
    """Asked before opening, since opening a FIFO or a device may wait for ever."""
    mode = file.stat().st_mode
    if stat.S_ISDIR(mode):
        raise BadValueError(f"{name!r} is a folder, not a file")
    if not stat.S_ISREG(mode):
        raise BadValueError(f"{name!r} is not a regular file")
    return stat.S_IMODE(mode)


def _read(file: Path, name: str, limit: int) -> tuple[str, bool]:
    """A file's text, and whether it goes on past `limit` bytes."""
    _regular_mode(file, name)
    with file.open("rb") as stream:
        data, cut = stream.read(limit), bool(stream.read(1))
    text = decode(_whole_characters(data) if cut else data, name)
    return text.replace("\r\n", "\n").replace("\r", "\n"), cut


def _whole_characters(data: bytes) -> bytes:
    """Half a character at the end would make all the text look like another encoding."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        data.decode("utf-16" if wide else "utf-8")
    except UnicodeDecodeError as error:
        if len(error.object) - error.start < 4:
            return data[: error.start - len(error.object)]
    return data


def is_text(file: Path) -> bool:
    try:
        _read(file, file.name, _SNIFF_BYTES)
    except (OSError, KvistError):
        return False
    return True


def _search_folder(folder: WorkingFolder, top: Path, pattern: str) -> Iterator[str]:
    for file in filter(is_text, folder.walk(top, "**", MAX_ENTRIES)):
        with contextlib.suppress(OSError, KvistError):
            yield from _search_file(file, folder.name(file), pattern)


def _search_file(file: Path, name: str, pattern: str) -> Iterator[str]:
    text, cut = _read(file, name, MAX_READ_BYTES)
    wanted = pattern.casefold()
    if wanted in text.casefold():
        for number, line in enumerate(text.split("\n"), 1):
            if wanted in line.casefold():
                yield f"{name}:{number}: {_excerpt(line.strip(), wanted)}"
    if cut:
        yield f"[cut: only the first {MAX_READ_BYTES:,} bytes of {name} were searched]"


def _excerpt(line: str, wanted: str) -> str:
    if len(line) <= MAX_LINE:
        return line
    folded_at = line.casefold().find(wanted)
    # Folding lengthens some letters, so a place in the folded line is not one in the line.
    lengths = itertools.accumulate(len(letter.casefold()) for letter in line)
    at = next(n for n, length in enumerate(lengths) if length > folded_at)
    start = max(0, at - MAX_LINE // 3)
    end = start + MAX_LINE
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")


def _capped(results: Iterator[str], limit: int, what: str) -> list[str]:
    kept: list[str] = []
    try:
        for result in results:
            if len(kept) == limit:
                return [*kept, f"[cut: only the first {limit:,} {what} are shown]"]
            kept.append(result)
    except TooManyEntriesError:
        kept.append(f"[cut: stopped after {MAX_ENTRIES:,} files and folders]")
    return kept
