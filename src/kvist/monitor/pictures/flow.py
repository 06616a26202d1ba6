"""Who did what, and when: a window of a log, and where its time went.

The page turns times into places.
"""

from dataclasses import dataclass, field

from kvist.engine.journal import Journal, clock
from kvist.monitor.pictures.tracer import Arrow, Bar, BarKind, Strand, Tracer
from kvist.stores.protocol import SessionRecord, Store

WINDOW = 2000


@dataclass
class Total:
    kind: BarKind
    name: str
    calls: int = 0
    errors: int = 0
    seconds: float = 0.0


@dataclass
class Flow:
    """Entries `first` to `last` of `length`, and what was still under way at the first."""

    first: int
    last: int
    length: int
    window: int
    start: float = 0.0
    now: float = 0.0
    strands: dict[int, Strand] = field(default_factory=dict)
    bars: list[Bar] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)


def flow_of(store: Store, record: SessionRecord, until: int) -> Flow:
    """The whole log is folded, since only the state knows who has a stack and who gets mail."""
    last = min(until, record.length)
    flow = Flow(max(last - WINDOW, 0) + 1, last, record.length, WINDOW)
    journal = Journal(store, record.id)
    tracer = Tracer(journal.state)
    for line in store.read(record.id, 0, last):
        [entry] = journal.take([line])
        tracer.take(entry)
        if entry.seq == flow.first:
            flow.start = tracer.time
    flow.now = max(clock(), tracer.time) if last == record.length else tracer.time
    flow.bars = [bar for bar in tracer.bars if (bar.last or last) >= flow.first]
    flow.arrows = [arrow for arrow in tracer.arrows if arrow.seq >= flow.first]
    used = {bar.strand for bar in flow.bars}
    used.update(end for arrow in flow.arrows for end in (arrow.source, arrow.target))
    flow.strands = {number: tracer.strands[number] for number in sorted(used)}
    flow.totals = _totals(flow)
    return flow


def _totals(flow: Flow) -> list[Total]:
    totals: dict[tuple[str, str], Total] = {}
    for bar in flow.bars:
        if bar.kind in ("model", "tool"):
            total = totals.setdefault((bar.kind, bar.name), Total(bar.kind, bar.name))
            total.calls += 1
            total.errors += bar.error is not None
            total.seconds += bar.seconds or 0
    return sorted(totals.values(), key=lambda total: -total.seconds)
