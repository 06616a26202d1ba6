"""Makes a case of a session's log: its turns, what its tools gave, and what its person said."""

import hashlib

from msgspec.structs import replace

from kvist.core import entries as e
from kvist.core.fold import apply
from kvist.core.questions import CANCELLED_IN_FLIGHT, split_verdict
from kvist.core.state import State
from kvist.engine.journal import Journal
from kvist.engine.playback import can_play
from kvist.errors import KvistError
from kvist.evals.cases import Case, CaseTurn, Exchange, Recording
from kvist.history.exports import import_bytes
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store
from kvist.values import from_json_text


class UnfitError(KvistError):
    """A sound session that cannot be a case. A search for sessions passes over it."""


def stored_case(store: Store, id: str) -> Case:
    journal = Journal(store, id)
    log, state = journal.take(journal.unread()), journal.state
    if state.eval:
        raise UnfitError(f"session {id!r} is part of an eval, and no real run")
    turns = list(state.turns)
    if (last := state.open_turn) and not (last.halt and last.halt.status == "failed"):
        # No one knows yet what it should come to.
        log, turns = log[: last.start.seq - 1], turns[:-1]
    if not turns:
        raise UnfitError(f"session {id!r} has no turn that has ended")
    if any(turn.start.branches or any(job.of for job in turn.start.jobs) for turn in turns):
        raise UnfitError(f"session {id!r} has branches, which point into its own log")
    reader = _Reader()
    for entry in log:
        reader.take(entry)
    calls = sorted(reader.results)
    recording = Recording(id, log, calls, any(turn.start.has_deps for turn in turns))
    results = [reader.results[seq] for seq in calls]
    case = Case(id, f"session {id!r}", reader.turns, results, recording=recording)
    case.metadata = state.metadata
    return case


def exported_case(data: bytes, name: str) -> Case:
    store = MemoryStore()
    case = stored_case(store, import_bytes(store, data, name))
    assert case.recording
    case.place, case.recording.export = name, data
    case.recording.id = f"recording-{hashlib.sha256(data).hexdigest()[:12]}"
    return case


def keep_export(store: Store, case: Case, run: str) -> None:
    """Add it to the store, for the monitor to compare with. The copy can change nothing."""
    assert case.recording and case.recording.export
    id, mark = case.recording.id, e.Eval(run=run, case=f"the recording of {case.name}")
    try:
        import_bytes(store, case.recording.export, case.place, id)
    except KvistError:
        if not store.find(id):  # else another eval has added it
            raise
    Journal(store, id).steer(lambda state: [] if state.eval else [mark])


class _Reader:
    """`results` is by the number of the `ToolCall`, since parallel calls end in any order."""

    def __init__(self) -> None:
        self.turns: list[CaseTurn] = []
        self.results: dict[int, e.Canned] = {}
        self._state = State()
        self._before: list[e.AnyEntry] = []
        self._open: dict[tuple[str, int], e.ToolCall] = {}

    def take(self, entry: e.AnyEntry) -> None:
        state = self._state
        match entry:
            case e.Metadata() | e.Queued():  # a queued message counts once it has its turn
                pass
            case e.Look() | e.Trial():  # a new compile makes its own
                pass
            case e.TurnStart():
                self.turns.append(_turn_of(entry, self._before))
                self._before, self._open = [], {}
            case _ if not state.open_turn:
                self._before.append(entry)
            case e.OutsideInput() | e.ScopeChange() | e.Configure(task=None):
                self.turns[-1].before.append(entry)  # a new run has no such moment
            case e.Resume(budget=budget) if budget:
                self.turns[-1].budget = budget
            case e.TurnEnd():
                self.turns[-1].was_cancelled = entry.status == "cancelled"
                if entry.status == "cancelled":
                    self._stop_as_early()
            case e.ToolCall():
                self._open[entry.stack, entry.slot] = entry
            case e.ToolResult():
                self._keep(entry)
            case e.HumanResponse():
                self._hear(state.asked[entry.question], entry)
        apply(state, entry)

    def _stop_as_early(self) -> None:
        """Or the eval would finish what the person stopped, and have that count against it."""
        state, turn = self._state, self.turns[-1]
        last = state.turns[-1]
        if last.start.jobs and not (state.asked or last.halt or last.refusal is not None):
            turn.budget = replace(last.meter.budget, calls=last.meter.usage.calls)

    def _keep(self, result: e.ToolResult) -> None:
        call = self._open.pop((result.stack, result.slot), None)
        if call and can_play(result) and result.error != CANCELLED_IN_FLIGHT:
            bare = replace(result, seq=0, time=0.0, stack="", slot=0, seconds=0.0, replaced=False)
            self.results[call.seq] = e.Canned(
                arguments=call.arguments,
                result=replace(bare, untrusted=result.untrusted or call.untrusted),
                agent=self._state.agent_of(call.stack),
                turn=len(self.turns) - 1,
            )

    def _hear(self, question: e.AskHuman, answer: e.HumanResponse) -> None:
        if question.form != "doubt":
            edits = self._state.edits[-answer.edits :] if answer.edits else []
            self.turns[-1].exchanges.append(Exchange(question, answer.text, edits))
            return
        told = e.ToolResult(stack=question.stack, slot=question.slot, tool=question.tool or "")
        match split_verdict(answer.text):
            case "result", text:
                self._keep(replace(told, value=from_json_text(text, "the result")))
            case "error", reason:
                self._keep(replace(told, error=reason))


def _turn_of(start: e.TurnStart, before: list[e.AnyEntry]) -> CaseTurn:
    turn = CaseTurn(preview=start.preview, budget=start.budget, before=before)
    if start.usage and start.source and not start.edited:  # a model wrote its program
        turn.request = start.source
    else:
        turn.start = start
    return turn
