"""Where two sessions part, and how.

Logs are compared stack by stack, and stacks are paired by who started them. So neither the order in
which parallel work ended nor the entry numbers that follow from it make a difference.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from hashlib import sha256
from itertools import zip_longest
from operator import itemgetter
from typing import TypeAlias

import msgspec

from kvist.core import entries as e
from kvist.core.messages import Usage
from kvist.core.state import State
from kvist.engine.journal import Journal
from kvist.history.passes import MARK, previewed
from kvist.history.results import Result, result_of
from kvist.history.text_diff import around_changes, mark, shared_length
from kvist.stores.memory import MemoryStore
from kvist.text import printable
from kvist.values import Json, canonical

_INCIDENTAL = frozenset(
    {"seq", "time", "stack", "slot", "seconds", "delay", "retry_after", "replaced"}
    | {"key", "question", "usage", "extras", "by", "of"}
    | {"played", "canned", "declared"}
)
_BOOKKEEPING = e.AskOracle | e.Pass  # they part two logs, but what follows them says more
_SHOWN_CHANGES = 40
_EXCERPT, _CONTEXT = 200, 40  # characters: of a value that is shown whole, and around a change
_MAX_MATCHED = 250_000  # pairs of entries; longer stretches are paired by position


@dataclass(frozen=True)
class Excerpt:
    """An entry, with the fields that differ as JSON text. Long ones are cut between changes."""

    seq: int
    stack: str
    text: str


@dataclass(frozen=True)
class Change:
    """An entry that differs, or that only one session has. `name` is its tool or agent, if any."""

    kind: str
    name: str
    a: Excerpt | None
    b: Excerpt | None

    @property
    def seq(self) -> int:
        return min(excerpt.seq for excerpt in (self.a, self.b) if excerpt)


@dataclass(frozen=True)
class Ending:
    """How a session's last turn stands, and the usage of all its turns."""

    id: str
    status: str
    output: Json
    error: str | None
    usage: Usage


@dataclass(frozen=True, repr=False)
class Comparison:
    """How two sessions differ. Print it for a report.

    Attributes:
        parts_at: The number of the first entry that differs, or `None`.
        changes: What differs, in the order of the logs.
        a: How the first session ends.
        b: How the second one ends.
    """

    parts_at: int | None
    changes: tuple[Change, ...]
    a: Ending
    b: Ending

    def __repr__(self) -> str:
        return f"<Comparison of {self.a.id!r} and {self.b.id!r}, parts_at={self.parts_at}>"

    def __str__(self) -> str:
        return printable("\n".join(self._lines()))

    def _lines(self) -> Iterator[str]:
        verdict = "do not differ" if self.parts_at is None else f"part at entry {self.parts_at}"
        yield f"Sessions {self.a.id!r} (-) and {self.b.id!r} (+) {verdict}."
        for change in self.changes[:_SHOWN_CHANGES]:
            first = change.a or change.b
            place = f" on {first.stack}" if first and first.stack else ""
            yield f"\n{change.kind} {change.name}".rstrip() + place
            for sign, excerpt in ("-", change.a), ("+", change.b):
                if excerpt:
                    yield f"{sign} {excerpt.seq:>4}  {excerpt.text}".rstrip()
        if len(self.changes) > _SHOWN_CHANGES:
            yield f"\n… and {len(self.changes) - _SHOWN_CHANGES:,} more, which --json lists."
        outputs = _excerpts(canonical(self.a.output), canonical(self.b.output))
        errors = _excerpts(canonical(self.a.error), canonical(self.b.error))
        for side, (sign, ending) in enumerate([("-", self.a), ("+", self.b)]):
            yield f"\n{sign} {ending.id}: {ending.status}"
            if ending.error is not None:
                yield f"    error   {errors[side]}"
            yield f"    output  {outputs[side]}"
            usage = ending.usage
            cost = "" if usage.dollars is None else f", ${usage.dollars:.4f}"
            calls = f"{usage.calls:,} model call{'' if usage.calls == 1 else 's'}"
            yield f"    usage   {calls}, {usage.tokens:,} tokens{cost}"


Pair: TypeAlias = tuple[e.AnyEntry | None, e.AnyEntry | None]
# A number, the same in both logs, for each starter's nth stack of one name.
_Places: TypeAlias = dict[tuple[int | None, str, int], int]
# The earlier entry's number, and then that of each side's. A side that has none has 0.
_Numbers: TypeAlias = tuple[int, int, int]


class _Lane:
    """A stack's entries, with those of parallel calls in call order.

    `started` has the stacks that they start. `compared` names what it was last compared with, and
    `unequal` has what differed. Neither holds any of the other session's text.
    """

    def __init__(self) -> None:
        self.entries: list[e.AnyEntry] = []
        self.started: list[str] = []
        self.compared: object = None
        self.unequal: list[_Numbers] = []
        self._round = 0
        self._order: list[tuple[int, int]] = []
        self._digests: list[bytes] = []

    def add(self, entry: e.AnyEntry, slot: int | None) -> None:
        if slot is None:
            self._round = entry.seq
        at = bisect_right(self._order, key := (self._round, slot or 0))
        self._order.insert(at, key)
        self.entries.insert(at, entry)
        if at < len(self._digests):
            self._digests.insert(at, _digest(entry))
        if started := _started_by(entry):
            later = sum(len(_started_by(other)) for other in self.entries[at + 1 :])
            at = len(self.started) - later
            self.started[at:at] = started

    def digests(self) -> list[bytes]:
        """For each entry, a hash of what matters in it."""
        if len(self._digests) < len(self.entries):
            self._digests += map(_digest, self.entries[len(self._digests) :])
        return self._digests


class Lanes:
    """A `log`, sorted by stack. It can be extended, and then compared again at little cost."""

    def __init__(self, log: Iterable[e.AnyEntry] = ()) -> None:
        self.log: list[e.AnyEntry] = []
        self.token = object()  # it stands for this log, and does not keep it in memory
        self._lanes: dict[str, _Lane] = defaultdict(_Lane)
        self.extend(log)

    def extend(self, entries: Iterable[e.AnyEntry]) -> None:
        for entry in entries:
            self.log.append(entry)
            if isinstance(entry, e.Eval):  # it would part every eval from its recording at entry 1
                continue
            about = (
                self.log[int(entry.question[1:]) - 1]
                if isinstance(entry, e.HumanResponse | e.Edit)
                else entry
            )
            lane = about.stack
            if isinstance(entry, e.Config | e.Configure | e.OutsideInput):  # placed by chance
                lane = f"{entry.kind} of {entry.agent}"
            self._lanes[lane].add(entry, getattr(about, "slot", None))

    def by_place(self, places: _Places) -> dict[int, _Lane]:
        counts: dict[tuple[int | None, str], int] = {}

        def place(starter: int | None, stack: str) -> int:
            name = stack.partition("#")[0]
            count = counts[starter, name] = counts.get((starter, name), 0) + 1
            return places.setdefault((starter, name, count), len(places))

        known: dict[str, int] = {}
        found = {}
        for stack, lane in self._lanes.items():  # a stack comes after the one that started it
            here = known[stack] if stack in known else place(None, stack)
            found[here] = lane
            for child in lane.started:
                known[child] = place(here, child)
        return found


def compare(
    a_id: str, a_log: Sequence[e.AnyEntry], b_id: str, b_log: Sequence[e.AnyEntry]
) -> Comparison:
    parts_at, pairs = differences(Lanes(a_log), Lanes(b_log))
    unreal = previewed(a_log), previewed(b_log)
    changes = tuple(_change(*pair, unreal) for pair in pairs)
    return Comparison(parts_at, changes, _ending(a_id, a_log), _ending(b_id, b_log))


def differences(a: Lanes, b: Lanes) -> tuple[int | None, list[Pair]]:
    """Return where two logs part, and the entries that differ, in order."""
    places: _Places = {}
    a_lanes, b_lanes, absent = a.by_place(places), b.by_place(places), _Lane()
    found: list[_Numbers] = []
    for place in range(len(places)):
        old, new = a_lanes.get(place, absent), b_lanes.get(place, absent)
        if old.digests() != new.digests():
            # A lane only grows, so the same two with the same lengths differ as they did.
            version = a.token, b.token, _version(old), _version(new)
            keeper = old if old.entries else new
            if keeper.compared != version:
                keeper.compared, keeper.unequal = version, list(_unequal(old, new))
            found += keeper.unequal
    found.sort(key=itemgetter(0))
    pairs = [(a.log[i - 1] if i else None, b.log[j - 1] if j else None) for _, i, j in found]
    telling = [pair for pair in pairs if not isinstance(pair[0] or pair[1], _BOOKKEEPING)]
    return found[0][0] if found else None, telling or pairs


def _version(lane: _Lane) -> tuple[int, int] | None:
    return (id(lane), len(lane.entries)) if lane.entries else None


def kind_of(pair: Pair) -> str:
    return next(entry.kind for entry in pair if entry)


def shared_name(pair: Pair) -> dict[str, str]:
    """The field `tool` or `agent` with its value, if both entries have the same."""
    for field in "agent", "tool":
        names = {getattr(entry, field, None) for entry in pair if entry}
        if len(names) == 1 and any(names):
            return {field: str(names.pop())}
    return {}


def _ending(id: str, log: Sequence[e.AnyEntry]) -> Ending:
    journal = Journal(MemoryStore(), id)
    journal.take(map(e.encode, log))
    return ending_of(id, journal.state)


def ending_of(id: str, state: State) -> Ending:
    last = (
        result_of(state, state.turns[-1], lambda _, v, _answer: v)
        if state.turns
        else Result("done")
    )
    return Ending(id, last.status, last.output, last.error, state.usage)


def by_place(logs: Sequence[Sequence[e.AnyEntry]]) -> list[dict[int, list[e.AnyEntry]]]:
    """Group each log's entries by stack, under a number that is the same in all the logs."""
    places: _Places = {}
    lanes = [Lanes(log).by_place(places) for log in logs]
    return [{place: lane.entries for place, lane in found.items()} for found in lanes]


def _started_by(entry: e.AnyEntry) -> list[str]:
    match entry:
        case e.Pass():
            return [f"pass#{entry.seq}"]
        case e.ScriptStart():
            return [f"script#{entry.seq}"]
        case e.AgentCall(job=job) | e.TurnStart(jobs=[job]):
            return [f"{job.agent}#{entry.seq}"]
        case e.TurnStart(program=None):
            return [f"{job.agent}#{entry.seq}.{n}" for n, job in enumerate(entry.jobs, 1)]
    return []


def content_of(entry: e.AnyEntry) -> dict[str, Json]:
    fields = {k: v for k, v in msgspec.to_builtins(entry).items() if k not in _INCIDENTAL}
    if not isinstance(entry, e.Choice):  # a comment more in a script changes nothing
        fields.pop("line", None)
    if isinstance(entry, e.OracleResponse) and entry.calls:
        fields["calls"] = [{use.name: use.arguments} for use in entry.calls]
    if isinstance(entry, e.ToolResult) and entry.error is None and entry.then is None:
        fields["value"] = entry.value  # null too
    if isinstance(entry, e.ToolCall):  # here it is an entry's number
        fields.pop("change", None)
    if isinstance(entry, e.Hold) and entry.struck:
        fields["struck"] = True
    return fields


def _digest(entry: e.AnyEntry) -> bytes:
    return sha256(canonical(content_of(entry))).digest()


def _unequal(a: _Lane, b: _Lane) -> Iterator[_Numbers]:
    """An extra round on one side does not put all that follows it out of step."""
    old, new = a.digests(), b.digests()
    start = shared_length(old, new)
    tail = shared_length(old[start:][::-1], new[start:][::-1])
    a_entries, old = a.entries[start : len(old) - tail], old[start : len(old) - tail]
    b_entries, new = b.entries[start : len(new) - tail], new[start : len(new) - tail]
    blocks = [(0, len(old), 0, len(new))]
    if 0 < len(old) * len(new) <= _MAX_MATCHED:
        blocks = [op[1:] for op in SequenceMatcher(None, old, new).get_opcodes()]
    for a_start, a_end, b_start, b_end in blocks:
        by_kind: dict[type, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for at in range(a_start, a_end):
            by_kind[type(a_entries[at])][0].append(at)
        for at in range(b_start, b_end):
            by_kind[type(b_entries[at])][1].append(at)
        for olds, news in by_kind.values():
            for i, j in zip_longest(olds, news):
                if i is None or j is None or old[i] != new[j]:
                    one = 0 if i is None else a_entries[i].seq
                    other = 0 if j is None else b_entries[j].seq
                    yield min(one or other, other or one), one, other


def _change(
    a: e.AnyEntry | None, b: e.AnyEntry | None, unreal: tuple[set[int], set[int]]
) -> Change:
    name = shared_name((a, b))
    old, new = (
        {k: canonical(v) for k, v in content_of(entry).items() if k not in ("kind", *name)}
        if entry
        else {}
        for entry in (a, b)
    )
    cuts = {
        field: _excerpts(old.get(field, b""), new.get(field, b""))
        for field in old | new
        if old.get(field) != new.get(field)
    }

    def excerpt(entry: e.AnyEntry | None, side: int) -> Excerpt | None:
        text = " ".join(f"{field}={cut[side]}" for field, cut in cuts.items() if cut[side])
        if entry and entry.seq in unreal[side]:
            text = f"{MARK} {text}"
        return Excerpt(entry.seq, entry.stack, text) if entry else None

    return Change(kind_of((a, b)), "".join(name.values()), excerpt(a, 0), excerpt(b, 1))


def _excerpts(a: bytes, b: bytes) -> tuple[str, str]:
    """Show two values with every change. Only what both have is left out."""
    old, new = a.decode(), b.decode()
    if max(len(old), len(new)) <= _EXCERPT:
        return old, new
    old, new = (
        "".join(
            f"…({len(piece.text):,} unchanged)…" if is_far else piece.text
            for piece, is_far in around_changes(pieces, _CONTEXT)
        )
        for pieces in mark(old, new)[:2]
    )
    return old, new
