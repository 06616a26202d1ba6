"""The flow diagram: a sequence chart of one session. Start at `flow_of`.

- A lane belongs to an agent, to the programs or to the person.
- A strand is one unbroken period of a stack's work in a lane. A stack that is handed over, or given
  a later task, has several.
- A bar is a call or a wait, and lies on a strand. A previewed turn's passes are bars too.
- An arrow is a call, an answer or a message from one strand to another.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from kvist.core import entries as e
from kvist.core.directives import RunProgram, Until, Wait
from kvist.core.state import AgentStack, State
from kvist.engine.journal import Journal, clock
from kvist.history.overview import replaced_in
from kvist.monitor.diagrams.agents import agent_on
from kvist.monitor.diagrams.labels import arguments_label, entry_label, label, reply_label
from kvist.monitor.diagrams.marks import UNMARKED, Mark, take_marked
from kvist.monitor.log_cache import CachedLog, cached_log
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

BarKind: TypeAlias = Literal[
    "model", "tool", "question", "timer", "key", "say", "stop", "held", "reuse", "pass"
]
ArrowKind: TypeAlias = Literal["call", "return", "message", "handover", "ask", "answer"]
Fate: TypeAlias = Literal["cut off", "not run", "late result", "replaced"]
WINDOW = 2000
_CANCELLED = "The call was cancelled while it ran"  # how the result that a cancel writes begins


@dataclass(frozen=True)
class Lane:
    kind: Literal["person", "program", "agent"]
    name: str


@dataclass
class Strand:
    lane: Lane
    stack: str = ""
    open: bool = False


@dataclass
class Bar:
    """Entry `seq` began it and `last` ended it. Until then `last`, `end` and `seconds` are None.

    A call has a `fate` if it did not simply run to its end. If no one timed it, `seconds` is None.
    `tentative` is as in `Mark`.
    """

    kind: BarKind
    strand: int
    name: str
    detail: str
    seq: int
    start: float
    last: int | None = None
    end: float | None = None
    seconds: float | None = None
    result: str = ""
    error: str | None = None
    fate: Fate | None = None
    tentative: bool = False

    def copy(self) -> "Bar":
        return Bar(**vars(self))


@dataclass
class Arrow:
    kind: ArrowKind
    source: int
    target: int
    seq: int
    time: float
    text: str
    failed: bool
    tentative: bool = False


class _Ending(NamedTuple):
    """Entry `seq` ended `bar`, which stood as `before` until then."""

    seq: int
    bar: Bar
    before: Bar


_PERSON = Lane("person", "Person")
_PROGRAM = Lane("program", "Program")
_PASSES = Lane("program", "Passes")
_OUTSIDE = 0  # the strand of whoever starts turns and sends messages


class _FlowBuilder:
    """Collects strands, bars and arrows. Call `take` just after `state` has folded each entry.

    It notes when each thing ended, so that the flow can be drawn as of any earlier entry too.
    """

    def __init__(self, state: State, replaced: int | None) -> None:
        self.state = state
        self.replaced = replaced  # the latest entry whose value a fork put in
        self.time = 0.0
        self.strands = [Strand(_PERSON)]
        self.bars: list[Bar] = []
        self.arrows: list[Arrow] = []
        self.times = [0.0]  # by entry
        self.closed_at: dict[int, int] = {}  # by strand, the entry that ended it
        self._endings: list[_Ending] = []
        self._numbers: dict[int, int] = {}  # by a bar's `id`, its index in `bars`
        self._open_strands: dict[str, int] = {}
        self._callers: dict[str, tuple[str, int]] = {}
        self._returning: dict[tuple[str, int], list[tuple[int, int]]] = {}  # entry and strand
        self._unfinished: dict[Hashable, Bar] = {}
        self._in_doubt: dict[Hashable, Bar] = {}  # a result may still come for these
        self._doubts: dict[Hashable, str] = {}  # the last question about each of them
        self._askers: dict[str, int] = {}
        self._owners: dict[str, str] = {}  # a script's work is drawn as that of whoever runs it
        self._programs: dict[Hashable, tuple[str, int]] = {}  # that run as tools, with their strand
        self._entry_mark = UNMARKED

    def take(self, entry: e.AnyEntry, mark: Mark) -> None:
        self.time = max(self.time, entry.time)  # the clocks of two machines may disagree
        self.times.append(self.time)
        self._entry_mark = mark
        self._take_preview(entry, mark)
        if getattr(entry, "replaced", False):
            self.replaced = entry.seq
        if isinstance(entry, e.ScriptStart):
            self._owners[f"script#{entry.seq}"] = entry.stack
        self._take_call(entry)
        self._take_exchange(entry)
        if (stack := self._owners.get(entry.stack, entry.stack)) in self._open_strands:
            self._follow(stack)

    def bars_between(self, first: int, last: int) -> list[Bar]:
        """Copies of the bars that reach into these entries, as they stood at entry `last`."""
        start, stop = (
            bisect_left(self.bars, first, key=_seq),
            bisect_right(self.bars, last, key=_seq),
        )
        endings = self._endings[bisect_left(self._endings, first, key=_seq) :]
        reaching = [*self._unfinished.values(), *(ending.bar for ending in endings)]
        older = {self._numbers[id(bar)] for bar in reaching if bar.seq < first}
        then = {id(bar): before for seq, bar, before in reversed(endings) if seq > last}
        found = [*(self.bars[number] for number in sorted(older)), *self.bars[start:stop]]
        bars = (then.get(id(bar), bar) for bar in found)
        return [bar.copy() for bar in bars if (bar.last or last) >= first]

    def _take_preview(self, entry: e.AnyEntry, mark: Mark) -> None:
        going = self._unfinished.get(_PASSES)
        if mark.back_to or isinstance(entry, e.TurnEnd | e.Halt):
            self._finish(_PASSES)
        elif mark.stage and not (going and going.name == mark.stage):
            self._finish(_PASSES)
            self.strands.append(Strand(_PASSES))
            self._unfinished[_PASSES] = self._add_bar("pass", len(self.strands) - 1, mark.stage, "")
            self._unfinished[_PASSES].tentative = False
        if mark.back_to:
            self._rewind(mark.back_to)
        match entry:
            case e.Hold():
                name = f"{'struck out' if entry.struck else 'held'}: {entry.tool}"
                self._programs.pop((entry.stack, entry.slot), None)
                self._mark(
                    "held", self._strand(entry.stack), name, arguments_label(entry.arguments)
                )
            case e.Reuse():
                name = f"entry {entry.of} again"
                self._mark("reuse", self._strand(entry.stack), name, mark.reused)
            case e.Mend():
                name = "mended" if entry.program else "not mended"
                self._mark("reuse", _OUTSIDE, name, entry.program or "")

    def _rewind(self, back_to: int) -> None:
        """What began after entry `back_to` gets no end of its own."""
        for key, bar in list(self._unfinished.items()):
            if bar.seq > back_to and bar.kind in ("model", "tool"):
                self._cut(key, "cut off", "no result: its pass was undone")
            elif bar.seq > back_to:
                self._finish(key, "its pass was undone")
        for returning in self._returning.values():
            returning[:] = [(seq, strand) for seq, strand in returning if seq <= back_to]
        for stack in list(self._open_strands):
            self._follow(stack)

    def _take_call(self, entry: e.AnyEntry) -> None:
        stack = entry.stack
        match entry:
            case e.AskOracle():
                self._begin((stack, None), "model", stack, self._lane(stack).name)
            case e.OracleResponse():
                error = {"cut_off": "cut off", "refused": "refused"}.get(entry.stop)
                self._finish((stack, None), reply_label(entry), error, entry.seconds)
            case e.OracleFailure():
                self._finish((stack, None), "", entry.error, entry.seconds)
            case e.ToolCall():
                self._programs.pop((stack, entry.slot), None)
                detail = arguments_label(entry.arguments)
                self._begin((stack, entry.slot), "tool", stack, entry.tool, detail)
            case e.ToolResult():
                self._take_result(entry)
            case e.Interrupted():
                self._interrupt(entry)
            case e.Wake():
                self._finish((stack, entry.slot))
            case e.Say(held=True):
                self._mark("held", self._strand(stack), "held print", entry.text)
            case e.Say():
                self._mark("say", self._strand(stack), "say", entry.text)
            case e.Stop(error=str()) | e.TaskResult(error=str()) | e.ScriptEnd(error=str()):
                self._mark("stop", self._strand(stack), "failed", error=entry.error)
            case e.Halt():
                self._mark("stop", _OUTSIDE, entry.status, error=entry.reason)

    def _interrupt(self, entry: e.Interrupted) -> None:
        key, error = (entry.stack, entry.slot), f"interrupted: {entry.detail or entry.cause}"
        if entry.cause == "error":
            self._finish(key, "", entry.detail, entry.seconds)
        elif entry.cause == "unstarted":
            self._cut(key, "not run", "its run stopped before it started")
        elif bar := self._cut(key, "cut off", error, entry.seconds or None):
            self._in_doubt[key] = bar

    def _take_result(self, entry: e.ToolResult) -> None:
        stack, key = entry.stack, (entry.stack, entry.slot)
        tool, program = self._programs.get(key, (None, 0))
        if tool == entry.tool:
            self._add_arrow("return", program, self._strand(stack), entry.value, entry.error)
            if not self._entry_mark.tentative:  # or a later pass ends it again
                del self._programs[key]
            return
        doubt = self._doubts.pop(key, None)
        is_late = doubt in self._unfinished or (entry.seconds and key not in self._unfinished)
        if is_late and (bar := self._in_doubt.pop(key, None)):
            self._finish(doubt, "the result came after all")
            self._note_ending(bar)
            self._unfinished[key], bar.fate = bar, "late result"
        elif key not in self._unfinished and not entry.then:  # it was refused before it could start
            self._begin(key, "tool", stack, entry.tool)
            if entry.error is not None or entry.replaced:  # `open_result` needs no start
                self._unfinished[key].fate = "not run"
        if entry.error and entry.error.startswith(_CANCELLED) and not entry.seconds:
            self._cut(key, "cut off", entry.error)
        self._finish(key, "" if entry.then else label(entry.value), entry.error, entry.seconds)
        for change in entry.changes:
            if isinstance(change, e.OutsideInput):
                self._send(self._strand(stack), change)
        match entry.then:
            case Wait() if key in self.state.timers:  # a preview skips it
                self._begin(key, "timer", stack, entry.tool)
            case RunProgram():
                caller, program = self._strand(stack), self._strand(f"program#{entry.seq}")
                self._programs[key] = entry.tool, program
                self._add_arrow("call", caller, program, entry.tool)
            case Until(namespace, name):
                self._begin(key, "key", stack, label(f"{namespace}.{name}"))

    def _take_exchange(self, entry: e.AnyEntry) -> None:
        match entry:
            case e.TurnStart():
                for root in self._roots():
                    self._add_arrow("call", _OUTSIDE, self._strand(root), entry_label(entry))
            case e.TurnEnd():
                self._end_turn(entry)
            case e.OutsideInput():
                self._send(self._open_strands.get(entry.sender, _OUTSIDE), entry)
            case e.AskHuman():
                self._ask(entry)
            case e.HumanResponse():
                person = self._unfinished[entry.question].strand
                self._finish(entry.question, label(entry.text))
                self._add_arrow("answer", person, self._askers.pop(entry.question), entry.text)
            case e.AgentCall(job=job):
                child = job.agent if job.main else f"{job.agent}#{entry.seq}"
                self._callers[child] = entry.stack, entry.slot
                caller = self._strand(entry.stack)
                self._add_arrow("call", caller, self._strand(child), job.prompt or job.task)
            case e.TaskResult(then=None):
                self._end_task(entry)
            case e.AgentResult() if returning := self._returning.get((entry.stack, entry.slot)):
                _, source = returning.pop(0)
                self._add_arrow(
                    "return", source, self._strand(entry.stack), entry.value, entry.error
                )

    def _roots(self) -> list[str]:
        turn = self.state.turns[-1]
        return list(turn.roots) or [f"program#{turn.start.seq}"]

    def _ask(self, entry: e.AskHuman) -> None:
        question = f"q{entry.seq}"
        asker = self._strand(entry.stack or self._roots()[0])  # a plan is the whole turn's
        self.strands.append(Strand(_PERSON))
        person = len(self.strands) - 1
        self._unfinished[question] = self._add_bar("question", person, entry.form, entry.text)
        self._askers[question] = asker
        if entry.form == "doubt":
            self._doubts[entry.stack, entry.slot] = question
        self._add_arrow("ask", asker, person, entry.text)

    def _send(self, source: int, message: e.OutsideInput) -> None:
        for stack in self.state.active.values():
            is_named = isinstance(stack, AgentStack) and message.agent in (stack.id, stack.agent)
            if is_named and message.text in self.state.agent_stack(stack.id).inbox:
                self._add_arrow("message", source, self._strand(stack.id), message.text)
                return

    def _end_task(self, entry: e.TaskResult) -> None:
        strand = self._strand(entry.stack)
        if caller := self._callers.get(entry.stack):
            self._returning.setdefault(caller, []).append((entry.seq, strand))
            if not self._entry_mark.tentative:  # or a later pass ends it again
                del self._callers[entry.stack]
        elif entry.stack in self.state.turns[-1].roots:
            self._add_arrow("return", strand, _OUTSIDE, entry.value, entry.error)

    def _end_turn(self, entry: e.TurnEnd) -> None:
        error = f"no result: turn {entry.status}"
        for key, bar in list(self._unfinished.items()):
            if bar.kind in ("model", "tool"):
                self._cut(key, "cut off", error)
            else:
                self._finish(key, error=error)
        if entry.status != "done":
            self._mark("stop", _OUTSIDE, entry.status, error=entry.error or entry.status)
        for stack in list(self._open_strands):
            self._follow(stack)
        self._callers.clear()
        self._returning.clear()
        self._programs.clear()

    def _follow(self, stack: str) -> None:
        """End the stack's strand if the stack is idle, or has been handed to another agent."""
        number = self._open_strands[stack]
        is_active = stack in self.state.active
        if is_active and self._lane(stack) == self.strands[number].lane:
            return
        self.strands[self._open_strands.pop(stack)].open = False
        self.closed_at[number] = self.state.length
        if is_active:
            self._add_arrow("handover", number, self._strand(stack), "")

    def _lane(self, id: str) -> Lane:
        agent = agent_on(self.state.stacks.get(id))
        return Lane("agent", agent) if agent else _PROGRAM

    def _strand(self, stack: str) -> int:
        stack = self._owners.get(stack, stack)
        if stack not in self._open_strands:
            self._open_strands[stack] = len(self.strands)
            self.strands.append(Strand(self._lane(stack), stack, open=True))
        return self._open_strands[stack]

    def _add_bar(self, kind: BarKind, strand: int, name: str, detail: str) -> Bar:
        bar = Bar(kind, strand, name, label(detail), self.state.length, self.time)
        bar.tentative = self._entry_mark.tentative
        self._numbers[id(bar)] = len(self.bars)
        self.bars.append(bar)
        return bar

    def _begin(self, key: Hashable, kind: BarKind, stack: str, name: str, detail: str = "") -> None:
        self._finish(key)
        self._unfinished[key] = self._add_bar(kind, self._strand(stack), name, detail)

    def _finish(
        self, key: Hashable, result: str = "", error: str | None = None, took: float | None = None
    ) -> None:
        if not (bar := self._unfinished.pop(key, None)):
            return
        self._note_ending(bar)
        is_call = bar.kind in ("model", "tool")
        if is_call and self.state.length == self.replaced:
            bar.last, bar.end, bar.fate = self.replaced, bar.start, "replaced"
            bar.result, bar.error = result, error and label(error)
            return
        if took is None or not is_call:
            took = self.time - bar.start
        # A call may be made long after its entry: after a delay, a step or a crash.
        bar.start = max(bar.start, self.time - took)
        bar.last, bar.end, bar.seconds = self.state.length, self.time, took
        bar.result, bar.error = result, error and label(error)
        bar.tentative |= is_call and self._entry_mark.tentative

    def _cut(self, key: Hashable, fate: Fate, error: str, took: float | None = None) -> Bar | None:
        """The entry that says so may come days later, so its time tells nothing about the call."""
        if bar := self._unfinished.pop(key, None):
            self._note_ending(bar)
            bar.last, bar.end = self.state.length, min(bar.start + (took or 0), self.time)
            bar.seconds, bar.error, bar.fate = took, label(error), fate
        return bar

    def _note_ending(self, bar: Bar) -> None:
        self._endings.append(_Ending(self.state.length, bar, bar.copy()))

    def _mark(
        self, kind: BarKind, strand: int, name: str, detail: str = "", error: str | None = None
    ) -> None:
        bar = self._add_bar(kind, strand, name, detail)
        bar.last, bar.end, bar.seconds, bar.error = bar.seq, bar.start, 0, error and label(error)

    def _add_arrow(
        self, kind: ArrowKind, source: int, target: int, value: Json, error: str | None = None
    ) -> None:
        text, failed = label(error or value), error is not None
        arrow = Arrow(kind, source, target, self.state.length, self.time, text, failed)
        arrow.tentative = self._entry_mark.tentative
        self.arrows.append(arrow)


@dataclass
class Total:
    """`seconds` leaves out the calls that are `untimed`. One that was `cut_off` is no error."""

    kind: BarKind
    name: str
    calls: int = 0
    errors: int = 0
    cut_off: int = 0
    untimed: int = 0
    seconds: float = 0.0


@dataclass
class Flow:
    """Entries `first` to `last` of `length`, and whatever was still running at `first`."""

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
    """Build the flow for the window of entries that ends at `until`.

    It folds the log from its start, because only the state knows which agent has each stack and who
    receives each message.
    """
    last = min(until, record.length)
    flow = Flow(max(last - WINDOW, 0) + 1, last, record.length, WINDOW)
    with cached_log(store, record).fold(_Drawing) as drawing:
        _fill(flow, drawing.builder_past(last, replaced_in(store, record)))
    if last == record.length:
        flow.now = max(clock(), flow.now)
        for bar in flow.bars:
            if bar.kind == "tool" and bar.last is None and not record.driven:
                bar.fate = "cut off"
    flow.totals = _totals(flow)
    return flow


class _Drawing:
    """A session's flow, as far as it has been asked for."""

    def __init__(self, log: CachedLog) -> None:
        self._log = log
        self._begin(None)

    def _begin(self, replaced: int | None) -> None:
        self._replaced, self._journal = replaced, Journal(self._log.store, self._log.session)
        self._builder = _FlowBuilder(self._journal.state, replaced)

    def builder_past(self, last: int, replaced: int | None) -> _FlowBuilder:
        if replaced != self._replaced:
            self._begin(replaced)
        for line in self._log.read(self._journal.state.length, last):
            self._builder.take(*take_marked(self._journal, line))
        return self._builder


def _fill(flow: Flow, builder: _FlowBuilder) -> None:
    """Give `flow` its window as it stood at its last entry. It gets copies of what may change."""
    first, last = flow.first, flow.last
    flow.start, flow.now = builder.times[min(first, last)], builder.times[last]
    flow.bars = builder.bars_between(first, last)
    arrows = builder.arrows
    flow.arrows = arrows[
        bisect_left(arrows, first, key=_seq) : bisect_right(arrows, last, key=_seq)
    ]
    used = {bar.strand for bar in flow.bars}
    used.update(end for arrow in flow.arrows for end in (arrow.source, arrow.target))
    for number in sorted(used):
        strand = builder.strands[number]
        is_open = strand.open or builder.closed_at.get(number, 0) > last
        flow.strands[number] = Strand(strand.lane, strand.stack, is_open)


def _seq(item: Bar | Arrow | _Ending) -> int:
    return item.seq


def _totals(flow: Flow) -> list[Total]:
    totals: dict[tuple[str, str], Total] = {}
    for bar in flow.bars:
        is_unstarted = bar.fate == "not run" and bar.seconds is None  # it will be made again
        if bar.kind in ("model", "tool") and not is_unstarted:
            total = totals.setdefault((bar.kind, bar.name), Total(bar.kind, bar.name))
            total.calls += 1
            total.errors += bar.error is not None and bar.fate != "cut off"
            total.cut_off += bar.fate == "cut off"
            total.untimed += bar.seconds is None or bar.fate == "not run"
            total.seconds += bar.seconds or 0
    return sorted(totals.values(), key=lambda total: -total.seconds)
