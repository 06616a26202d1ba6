"""Which calls a session's relatives have made. A fork's tools run for real, so it can repeat one.

A family is all the sessions that forks connect. Only the entries that each wrote itself are read,
each of them once, and only for a family in which someone is asked about a call.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kvist.core import entries as e
from kvist.core.changes import Change
from kvist.core.questions import split_verdict
from kvist.engine.journal import read_log
from kvist.errors import KvistError
from kvist.stores.lists import Lists, family_of, lists_of
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json, canonical

_SUREST_FIRST = "done", "running", "doubt"
_CACHED_SESSIONS = 10_000


@dataclass(slots=True)
class _Call:
    """A call that was approved or started at entry `seq`. `end` is the entry that settled it."""

    key: bytes
    seq: int
    state: Literal["done", "running", "doubt"] = "running"
    attempts: int = 0
    end: int | None = None


class _Family(NamedTuple):
    records: dict[str, SessionRecord]
    calls: dict[bytes, list[tuple[SessionRecord, _Call]]]


class _OwnCalls:
    """The calls that one session has approved or started itself."""

    def __init__(self, store: Store, session: str, inherited: int) -> None:
        self._store, self._id, self._read = store, session, inherited
        self._ended: list[_Call] = []
        self._open: dict[tuple[str, int | None], _Call] = {}
        self._approved: dict[bytes, list[_Call]] = {}  # in a plan, and yet to start

    def until(self, length: int) -> list[_Call]:
        with suppress(KvistError):  # a damaged relative must not hide the question
            if self._read < length:
                for entry in read_log(self._store, self._id, self._read, length):
                    self._take(entry)
                    self._read = entry.seq
        approved = [call for calls in self._approved.values() for call in calls]
        return [*self._ended, *self._open.values(), *approved]

    def _take(self, entry: e.AnyEntry) -> None:
        match entry:
            case e.ToolCall():
                call = self._begin(entry, entry.seq)
                call.key, call.seq, call.state = _key(entry), entry.seq, "running"
                call.attempts += 1
                if entry.change and call.attempts == 1 and self._approved.get(call.key):
                    self._approved[call.key].pop()
            case e.ToolResult():  # a call that failed may have done part of its work
                self._end((entry.stack, entry.slot), entry.seq, entry.error is None)
            case e.Interrupted() if cut_off := self._open.get((entry.stack, entry.slot)):
                cut_off.attempts -= entry.cause == "unstarted"
                cut_off.state = "doubt" if cut_off.attempts else "running"
            case e.HumanResponse():
                self._take_answer(entry)
            case e.AskHuman(form="plan") | e.Recheck(lapsed=True):
                self._approved = {}
            case e.TurnEnd():
                self._approved = {}
                for place in list(self._open):
                    self._end(place, entry.seq, worked=False)

    def _take_answer(self, answer: e.HumanResponse) -> None:
        seq, (verdict, _) = int(answer.question.removeprefix("q")), split_verdict(answer.text)
        for asked in read_log(self._store, self._id, seq - 1, seq):
            if not isinstance(asked, e.AskHuman) or asked.form == "ask":
                return
            if asked.form == "plan":
                self._approve(asked.changes if verdict == "yes" else (), answer)
            elif verdict in ("yes", "retry"):
                self._begin(asked, answer.seq)
            else:
                self._end((asked.stack, asked.slot), answer.seq, verdict == "result")

    def _approve(self, changes: Iterable[Change], answer: e.HumanResponse) -> None:
        edits = {edit.change: edit.arguments for edit in edits_of(self._store, self._id, answer)}
        for change in changes:
            unedited = None if change.status == "struck" else change.arguments
            if (arguments := edits.get(change.number, unedited)) is not None:
                key = _key(replace(change, arguments=arguments))
                self._approved.setdefault(key, []).append(_Call(key, answer.seq))

    def _begin(self, entry: e.ToolCall | e.AskHuman, seq: int) -> _Call:
        return self._open.setdefault((entry.stack, entry.slot), _Call(_key(entry), seq))

    def _end(self, place: tuple[str, int | None], seq: int, worked: bool) -> None:
        if (call := self._open.pop(place, None)) and call.attempts:
            call.state, call.end = "done" if worked else "doubt", seq
            self._ended.append(call)


class Families:
    """The families in a store, each read when it is first needed. For one thread at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lists: Lists | None = None
        self._families: dict[str, _Family] = {}  # by each member
        self._own_calls = lru_cache(_CACHED_SESSIONS)(self._start_own_calls)

    def refresh(self) -> None:
        """See from now on all that has been written so far."""
        self._lists, self._families = None, {}

    def made(self, session: str, asked: e.AskHuman) -> dict[str, Json] | None:
        """Where a relative has made the call in question, unless this session's log shows that.

        For a plan, that is the surest of its changes, and `changes` has the same for each one.
        """
        records, calls = self._families.get(session) or self._read_family(session)
        if not calls:
            return None
        root = records[session]
        shared, length = {}, root.length
        while root.parent in records and root.parent not in shared:
            length = shared[root.parent] = min(length, root.inherited)
            root = records[root.parent]

        def surest_for(wanted: e.AskHuman | Change) -> dict[str, Json] | None:
            return _surest(
                {"session": other.id, "seq": call.seq, "state": _state(other, call)}
                for other, call in calls.get(_key(wanted), ())
                if other.id != session and not (call.end and call.end <= shared.get(other.id, 0))
            )

        if asked.form != "plan":
            return surest_for(asked)
        each = [made | {"number": c.number} for c in asked.changes if (made := surest_for(c))]
        first = _surest(each)
        return first and first | {"changes": each}

    def _read_family(self, session: str) -> _Family:
        lists = self._lists = self._lists or lists_of(self._store)
        members = family_of(lists, found) if (found := lists.find(session)) else []
        family = _Family({record.id: record for record in members}, defaultdict(list))
        for record in members if len(members) > 1 else ():
            own = self._own_calls(record.id, record.created, record.inherited)
            for call in own.until(record.length):
                family.calls[call.key].append((record, call))
        self._families |= dict.fromkeys(family.records, family)
        return family

    def _start_own_calls(self, session: str, _created: float, inherited: int) -> _OwnCalls:
        """An id can be used again after a removal, so the cache also goes by `_created`."""
        return _OwnCalls(self._store, session, inherited)


def edits_of(store: Store, session: str, answer: e.HumanResponse) -> list[e.Edit]:
    span = answer.seq - 1 - answer.edits, answer.seq - 1
    before = read_log(store, session, *span) if answer.edits else []
    return [entry for entry in before if isinstance(entry, e.Edit)]


def _surest(found: Iterable[dict[str, Json]]) -> dict[str, Json] | None:
    return min(found, key=lambda made: _SUREST_FIRST.index(made["state"]), default=None)


def _state(record: SessionRecord, call: _Call) -> str:
    is_cut_off = call.state == "running" and call.attempts and not record.driven
    return "doubt" if is_cut_off else call.state


def _key(entry: e.ToolCall | e.AskHuman | Change) -> bytes:
    return sha256(canonical([entry.tool, entry.arguments])).digest()
