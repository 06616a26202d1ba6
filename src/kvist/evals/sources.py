"""Finds an eval's cases: in files of cases, in exports, and among a store's sessions."""

import heapq
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from kvist.engine.journal import Journal
from kvist.engine.matching import has_all, plain
from kvist.errors import BadValueError, KvistError
from kvist.evals.case_files import JSON_SUFFIXES, YAML_SUFFIXES, case_from, cases_in
from kvist.evals.cases import Case
from kvist.evals.recordings import UnfitError, exported_case, stored_case
from kvist.history.exports import MAX_BYTES, export_session
from kvist.history.overview import has_current_summary
from kvist.sessions.session import Session
from kvist.sessions.steering import checked_metadata
from kvist.stores.labels import label_of
from kvist.stores.listing import NEWEST_IDS, TOP, Place
from kvist.stores.lists import likely_ids, lists_of, once_each
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.table_store import unknown_session
from kvist.values import Json, as_text, from_json_text

_INDEXED_KEYS = 3  # each may double the queries
_EXPORT = re.compile(rb'\A\W*\{[^\n]*"kvist": ?"session"')


def find_cases(
    store: Store,
    given: Any,
    where: Mapping[str, Any] | None,
    last: int | None,
    warn: Callable[[str], object],
) -> list[Case]:
    def find_session(word: str, folder: Path) -> Case:
        file = folder / os.path.expanduser(word)
        return _exported(file) if _is_export(file) else _stored(store, word)

    if last is not None and not (type(last) is int and last > 0):
        raise KvistError(f"last must be a whole number from 1 up, not {last!r}")
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    cases = []
    items: Iterable[object] = [given] if is_one else given
    for number, item in enumerate(items, 1):
        if isinstance(item, Mapping):
            cases.append(case_from(item, number, find_session))
        elif isinstance(item, Session):
            cases.append(_of_session(store, item))
        elif not isinstance(item, str | os.PathLike):
            raise KvistError(f"a case is a file, a session, its id or a dict, not {item!r}")
        elif _is_export(file := Path(os.path.expanduser(item))):
            cases.append(_exported(file))
        elif file.suffix.lower() in (*YAML_SUFFIXES, *JSON_SUFFIXES):
            cases += cases_in(file, find_session)
        elif os.path.exists(file) and not store.find(str(item)):
            raise KvistError(f"{item}: a file of cases ends in .yaml, .jsonl or .json")
        else:
            cases.append(_stored(store, str(item)))
    if where is not None or last is not None:
        known = {case.recording.id for case in cases if case.recording}
        found = _matching(store, checked_metadata(where or {}), last, warn)
        cases += [case for case in found if case.name not in known]
    if not cases:
        raise KvistError("there are no cases: give a file of cases, an export or a session's id")
    _name_apart(cases)
    return cases


def _is_export(file: Path) -> bool:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as stream:
                return bool(_EXPORT.match(stream.read(2000).replace(b"\0", b"")))
    return False


def _exported(file: Path) -> Case:
    with file.open("rb") as stream:
        return exported_case(stream.read(MAX_BYTES + 1), str(file))


def _stored(store: Store, id: str) -> Case:
    if not store.find(id):
        likely = likely_ids(store, id)
        if len(likely) < NEWEST_IDS:  # an eval's own sessions are no cases
            likely = [record.id for record in store.sessions() if "eval" not in record.summary]
        raise KvistError(unknown_session(id, likely, "session or file"))
    return stored_case(store, id)


def _of_session(store: Store, session: Session) -> Case:
    if (own := session._handle.checked_store) is store:
        return _stored(store, session.id)
    return exported_case(export_session(own, session.id), f"session {session.id!r}")


def _matching(
    store: Store, where: dict[str, Json], last: int | None, warn: Callable[[str], object]
) -> list[Case]:
    cases: list[Case] = []
    for record in _candidates(store, where, TOP if last else None):
        if len(cases) == last:
            break
        if (metadata := _metadata_of(store, record)) is not None and has_all(metadata, where):
            try:
                cases.append(stored_case(store, record.id))
            except UnfitError as error:
                warn(f"left out: {error}")
    if not cases:
        wanted = ", ".join(f"{key}={value!r}" for key, value in where.items())
        raise KvistError(f"no session{wanted and f' with {wanted}'} has a turn to run again")
    return cases


def _candidates(
    store: Store, where: dict[str, Json], after: Place | None
) -> Iterator[SessionRecord]:
    """The latest first. A value may be stored with or without quotes, which are two labels."""
    lists = lists_of(store)
    forms = [_labels(*pair) for pair in where.items() if not isinstance(pair[1], dict | list)]
    found = [lists.latest(None, labels, (), after) for labels in product(*forms[:_INDEXED_KEYS])]
    merged = heapq.merge(*found, key=lambda one: one[0], reverse=True)
    return once_each((record for _, record in merged), lambda record: record.id)


def _labels(key: str, wanted: Json) -> set[str]:
    labels = {label_of(key, text := as_text(plain(wanted)))}
    with suppress(BadValueError):
        labels.add(label_of(key, from_json_text(text, key)))
    return labels


def _metadata_of(store: Store, record: SessionRecord) -> dict[str, Json] | None:
    """None for an eval's own session. A fork has no summary until it is written to."""
    if has_current_summary(record):
        return None if "eval" in record.summary else record.summary.get("metadata", {})
    (journal := Journal(store, record.id)).catch_up()
    return None if journal.state.eval else journal.state.metadata


def _name_apart(cases: list[Case]) -> None:
    """A case finds its baseline by its name."""
    taken: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for case in sorted(cases, key=lambda case: not case.is_named):
        if case.is_named and case.name in taken:
            first = taken[case.name].place
            raise KvistError(f"{case.place}: the name {case.name!r} is taken by {first}")
        stem = case.name
        while case.name in taken:
            repeats[stem] += 1
            case.name = f"{stem} ({repeats[stem] + 1})"
        taken[case.name] = case
