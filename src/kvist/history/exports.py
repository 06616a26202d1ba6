"""A session as a file of JSON Lines: a header, then one entry a line, and then one file a line.

Every line has a checksum, every entry its number, and the header the count. Together they show any
line that was changed, moved or lost.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from kvist.core import entries as e
from kvist.core.entries import FORMAT, decode, encode
from kvist.core.fold import apply
from kvist.core.state import State
from kvist.engine.attachments import read_file
from kvist.engine.journal import read_entry
from kvist.engine.summary import summary_of
from kvist.errors import KvistError, describe
from kvist.files import MARK
from kvist.history.validation import is_due
from kvist.saving import replace_file
from kvist.stores.files import StoredFile, create_with
from kvist.stores.ids import checked_id
from kvist.stores.lists import likely_ids
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.table_store import unknown_session
from kvist.text import printable_json
from kvist.values import MAX_DEPTH, Json, canonical

MAX_BYTES = 500_000_000
MAX_NESTING = 2 * MAX_DEPTH


class _Header(msgspec.Struct, tag_field="kvist", tag="session", omit_defaults=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    id: str
    entries: Annotated[int, msgspec.Meta(ge=0)]
    inherited: Annotated[int, msgspec.Meta(ge=0)]
    files: Annotated[int, msgspec.Meta(ge=0)] = 0


class _FileLine(msgspec.Struct):
    sha256: str
    data: bytes


def export_session(store: Store, id: str) -> bytes:
    """The whole log, with the entries that a fork shares, and without the session's origin."""
    if not (record := store.find(id)):
        raise KvistError(unknown_session(id, likely_ids(store, id)))
    entries = store.read(id)
    lines, files = [], dict[str, str]()
    for seq, entry in enumerate(entries, 1):
        read = read_entry(id, seq, entry)  # damage must not leave with a good checksum
        files |= {file.sha256: file.name for file in read.files}
        lines.append(_line(msgspec.json.decode(entry)))
    for sha256, name in files.items():
        lines.append(
            _line(msgspec.to_builtins(_FileLine(sha256, read_file(store, id, sha256, name))))
        )
    header = _Header(FORMAT, id, len(entries), record.inherited, len(files))
    return b"".join([_line(msgspec.to_builtins(header)), *lines])


def write_export(store: Store, id: str, path: str | os.PathLike[str]) -> None:
    """The file is as private as a store. A write that fails leaves the old file whole."""
    data = export_session(store, id)
    with _file_errors("write", path):
        target, own = Path(os.path.realpath(path)), getattr(store, "path", None)
        if own and str(target) in [os.path.realpath(own) + end for end in ("", "-wal", "-shm")]:
            raise KvistError(f"cannot write {path}: it is the store itself")
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # a pipe or a device must not be replaced
        else:
            replace_file(target, data, private=True)


def import_session(store: Store, path: str | os.PathLike[str], id: str | None = None) -> str:
    """Add the session in a file to the store, as `id` or else under its own, and return the id."""
    with _file_errors("read", path), Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    return import_bytes(store, data, str(path), id)


def import_bytes(store: Store, data: bytes, name: str, id: str | None = None) -> str:
    """As `import_session`. Errors call the data `name`. All is checked before any is stored."""
    lines = _lines(data, name)
    number, line = next(lines, (1, ""))
    with _located(name, number):
        header = _header(line)
        own = checked_id(header.id) if id is None else ""
    id = own if id is None else checked_id(id)

    state, entries = State(), list[bytes]()
    wanted: dict[str, int] = {}  # by hash, the first entry with each file whose bytes are to come
    files: list[StoredFile] = []
    for number, line in lines:
        with _located(name, number):
            if len(entries) < header.entries:
                entries.append(_take(state, line, wanted))
            elif len(files) < header.files:
                files.append(_file_in(line, state, wanted))
            else:
                raise KvistError(f"the file goes on after the header's {header.entries} entries")
    with _located(name, number):
        if len(entries) < header.entries:
            raise KvistError(
                f"the file is cut short after entry {len(entries)} of {header.entries}"
            )
        for sha256, seq in wanted.items():
            name_of_file = state.files[MARK + sha256][0].name
            raise KvistError(f"it lacks the bytes of {name_of_file!r}, which entry {seq} has")
        summary = summary_of(state)

    origin = {"imported": "yes"}
    record = SessionRecord(id, inherited=header.inherited, summary=summary, origin=origin)
    if not create_with(store, record, entries, files):
        raise KvistError(f"session {id!r} exists already: import {name} under another id")
    return id


def _line(fields: dict[str, Json]) -> bytes:
    text = msgspec.json.format(encode(fields | {"crc": _checksum(fields)}), indent=0).decode()
    return printable_json(text).encode() + b"\n"


def _checksum(fields: dict[str, Json]) -> str:
    return f"{zlib.crc32(canonical(fields)):08x}"


def _lines(data: bytes, name: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    if len(data) > MAX_BYTES:
        raise KvistError(f"{name} is too big: the limit is {MAX_BYTES:,} bytes")
    # Not `text.decode`: its fallback to Windows-1252 would blame a sound line for a later bad byte.
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        number = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise KvistError(
            f"{name}, line {number}: it is not {error.encoding.upper()} text: "
            "it is cut short, damaged or saved in another encoding"
        ) from None
    text, number, end = text.replace("\r\n", "\n").replace("\r", "\n"), 1, 0
    for line in re.finditer(r"\S.*", text):  # a list of short lines takes many times their size
        number += text.count("\n", end, line.start())
        end = line.end()
        yield number, line[0].rstrip()


def _header(line: str) -> _Header:
    if not line:
        raise KvistError("the file is empty")
    fields = _fields(line)
    if fields.get("kvist") != "session":
        raise KvistError("this is not the header that `kvist export` starts a file with")
    if isinstance(format := fields.get("format"), int) and format > FORMAT:
        raise KvistError(f"format {format} is newer than this Kvist's {FORMAT}: upgrade Kvist")
    header = msgspec.convert(_verified(fields), _Header)
    if header.inherited > header.entries:
        raise KvistError(f"it inherits {header.inherited} entries, but has {header.entries}")
    return header


def _take(state: State, line: str, wanted: dict[str, int]) -> bytes:
    """Fold the entry on a line, and return it as a store keeps it."""
    entry = decode(stored := encode(_verified(_fields(line))))
    if entry.seq != state.length + 1:
        raise KvistError(
            f"entry {entry.seq} stands where entry {state.length + 1} belongs: "
            "a line is missing, doubled or moved"
        )
    try:
        if is_due(state, entry):
            apply(state, entry)
            for file in entry.files:
                wanted.setdefault(file.sha256, entry.seq)
            if isinstance(entry, e.AskOracle):
                state.agent_stack(entry.stack).request()
            return stored
        cause = f"no run would write this {entry.kind} here"
    except Exception as error:  # the fold trusts its entries, so it can fail in any way
        cause = describe(error)
    raise KvistError(f"entry {entry.seq} does not follow from those before it ({cause})")


def _file_in(line: str, state: State, wanted: dict[str, int]) -> StoredFile:
    """Only its bytes prove that the exporter had a file, which this store may hold for another."""
    file = msgspec.convert(_verified(_fields(line)), _FileLine)
    if file.sha256 not in wanted:
        raise KvistError("it has the bytes of a file that no entry has, or has them twice")
    references = state.files[MARK + file.sha256]
    is_whole = all(one.size == len(file.data) for one in references)
    if not is_whole or hashlib.sha256(file.data).hexdigest() != file.sha256:
        raise KvistError(f"the bytes of {references[0].name!r} do not match its hash and size")
    return StoredFile(wanted.pop(file.sha256), file.sha256, file.data)


def _fields(line: str) -> dict[str, Json]:
    too_deep = f"it is nested more than {MAX_NESTING} deep"
    try:
        fields = msgspec.json.decode(line, type=dict[str, Json])
    except RecursionError:
        raise KvistError(too_deep) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise KvistError(f"it is cut short, damaged or not a JSON object ({error})") from None
    level: list[Json] = [fields]
    for _ in range(MAX_NESTING):
        parts = (part for v in level for part in (v.values() if isinstance(v, dict) else v))
        if not (level := [part for part in parts if isinstance(part, dict | list)]):
            return fields
    raise KvistError(too_deep)


def _verified(fields: dict[str, Json]) -> dict[str, Json]:
    content = {key: value for key, value in fields.items() if key != "crc"}
    if fields.get("crc") != _checksum(content):
        raise KvistError("it is damaged or was edited: its checksum does not match")
    return content


@contextmanager
def _located(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except KvistError as error:
        raise KvistError(f"{name}, line {number}: {error}") from None
    except (msgspec.MsgspecError, TypeError, ValueError) as error:
        raise KvistError(f"{name}, line {number}: this Kvist cannot read it ({error})") from None


@contextmanager
def _file_errors(verb: str, path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KvistError(f"cannot {verb} {path}: {error.strerror}") from None
    except (TypeError, ValueError):
        raise KvistError(f"{path!r} is not a file name") from None
