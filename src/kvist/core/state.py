"""All that can be known of a session from its log. Only `fold.apply` changes it.

A stack is one line of work: a program, one pass of a loop, a script or an agent's conversation.
Stacks advance independently of each other, and that is all the concurrency there is.
`core.trust` explains each `taint`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import msgspec

from kvist.core.budget import Budget, Meter
from kvist.core.changes import Change, plan_lines
from kvist.core.code import Code, Node
from kvist.core.context import Conversation, Setup, Words
from kvist.core.directives import Directive, Finish, Job
from kvist.core.entries import (
    AnyEntry,
    AskHuman,
    AskOracle,
    Configure,
    Edit,
    Eval,
    Halt,
    Hold,
    HumanResponse,
    Intercept,
    Interrupted,
    OracleFailure,
    Queued,
    Say,
    ScriptStart,
    Summary,
    ToolCall,
    TurnEnd,
    TurnStart,
    Wake,
)
from kvist.core.messages import Message, Request, ToolUse, Usage
from kvist.core.questions import Question
from kvist.core.trust import Trust
from kvist.files import Reference
from kvist.scripts.requests import Answer
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.core.lazy import LazyDict, LazyList, LazySet

Status: TypeAlias = Literal["done", "waiting", "paused", "limit", "failed", "cancelled"]
Phase: TypeAlias = Literal[
    "new",  # to be checked, and approved if it needs that
    "cleared",  # a person said yes, or retry
    "running",
    "doubt",  # it started, and has no result
    "directed",  # the tool returned a question or a script that is yet to be logged
    "waiting",  # for a person, a timer, a key, agents or a script
    "held",  # by a preview, and its caller needs the result
    "settled",
]

_STALLED = 100
EARLIER_PROGRAMS, _RECENT_TURNS = 10, 100  # that a compiler is shown, and among how many turns


class Outcome(NamedTuple):
    value: Json = None
    error: str | None = None


@dataclass(slots=True)
class Delegation:
    """A call's jobs: `queued` to be logged, `returned` but not yet logged, and all `results`."""

    queued: list[Job]
    listed: bool = False
    then: ToolUse | None = None
    returned: "list[tuple[AgentStack, Outcome]]" = field(default_factory=list)
    results: dict[str, Outcome | None] = field(default_factory=dict)


@dataclass(slots=True)
class Call:
    """One use of a tool, a person or an agent, by a program or a model.

    `since` is the entry that began its phase. `hops` counts the tools that it has passed through.
    `line` is where a script made it. `before` is its phase and `since` before it last started.
    `idempotent` is as in its last `ToolCall`, and `allowed` tells that a person said yes or retry.
    So are `untrusted` and `chosen`. It has a `taint` once a tool or an agent has given it one.
    """

    tool: str
    arguments: Json
    phase: Phase = "new"
    since: int = 0
    key: str = ""
    attempts: int = 0
    hops: int = 0
    line: int = 0
    before: tuple[Phase, int] = "new", 0
    idempotent: bool = False
    allowed: bool = False
    interruption: Interrupted | None = None
    intercept: Intercept | None = None
    then: Directive | None = None
    program: "Root | None" = None  # the one that the tool runs
    delegation: Delegation | None = None
    outcome: Outcome = Outcome()  # noqa: RUF009 - immutable
    note: str = ""  # for a model to read after the outcome
    said: Words = ()  # by the person
    untrusted: bool = False
    chosen: tuple[Json, ...] = ()
    taint: str = ""


class BranchPoint(msgspec.Struct):
    """An agent's stack just after entry `seq`, for a branch to start from."""

    seq: int
    messages: Sequence[Message]
    length: int
    calls: tuple[Call, ...]
    job: Job | None
    inbox: tuple[str, ...]
    taint: str
    words: Mapping[int, Words]
    summary: Summary | None


@dataclass(slots=True)
class Root:
    """One of the lines of work that a turn began with. `entry` is the one that ended it.

    `answer` is what the agent gave, before its output type made the `outcome` of it. A program
    that runs as a tool is one too: it has a `caller`, who gets all that it has `said`.
    """

    meter: Meter
    answer: Json = field(default=None, kw_only=True)
    agent: str = ""
    outcome: Outcome = Outcome()  # noqa: RUF009 - immutable
    entry: int = 0
    caller: "Stack | None" = None
    said: list[str] = field(default_factory=list)
    taint: str = ""


@dataclass(slots=True)
class Loop:
    """An `each` under way. `results` has what each finished pass bound last, if anything."""

    items: list[Json]
    started: int = 0
    finished: int = 0
    results: dict[int, Json] = field(default_factory=dict)


@dataclass(slots=True)
class ProgramStack:
    """A program, or one pass of an `each` in it. `repeats` has passes made and wanted, by line.

    In a `branch`, an end or a failure has `stopped` only that branch, and not the whole turn.
    """

    id: str
    code: Code
    position: int
    scope: dict[str, Json]
    meters: tuple[Meter, ...]
    parent: "ProgramStack | None" = None
    index: int = 0
    branch: Root | None = None
    stopped: bool = False
    calls: dict[int, Call] = field(default_factory=dict)
    repeats: dict[int, tuple[int, int | None]] = field(default_factory=dict)
    loop: Loop | None = None
    taint: str = ""
    taints: dict[str, str] = field(default_factory=dict)  # of the variables in `scope`

    @property
    def node(self) -> Node:
        return self.code.nodes[self.position]


@dataclass(slots=True)
class AgentStack:
    """An agent's conversation. `job` is yet to be defined, and `working_on` has been."""

    id: str
    agent: str
    job: Job | None = None
    working_on: Job | None = None
    tasks: int = 0
    caller: "tuple[Stack, int] | None" = None
    meters: tuple[Meter, ...] = ()
    conversation: Conversation = field(default_factory=Conversation)
    inbox: list[str] = field(default_factory=list)
    calls: dict[int, Call] = field(default_factory=dict)
    setup: Setup = Setup()  # noqa: RUF009 - frozen
    room: int | None = None
    refused: int = 0  # the weight of the last request that its model found too long
    asking: int = 0
    replied: int = 0
    successor: str = ""
    called: tuple[str, ...] = ()  # the tools of the calls that just ended with no hand-over
    let_off: bool = False  # it has been told once that a wait was in vain
    failure: OracleFailure | None = None
    failures: int = 0  # each time, all of its models failed
    fallback: int = 0
    outage: OracleFailure | None = None  # of any of its models, since the first was last asked
    corrections: int = 0
    rewritten: Request | None = None  # the last request, if a hook changed it
    finish: Finish | None = None
    branch_points: "list[BranchPoint] | LazyList[BranchPoint]" = field(default_factory=list)
    taint: str = ""

    @property
    def last_job(self) -> Job | None:
        """The one that it worked on last, even if that has ended."""
        return self.branch_points[-1].job if self.branch_points else None

    def request(self) -> Request:
        """What the model was sent, if the stack's last entry is an `AskOracle`."""
        if self.rewritten:
            return self.rewritten
        setup = self.setup
        opener = self.conversation.opener(setup)
        tools = (*setup.tools, opener) if opener else setup.tools
        return Request(setup.instructions, self.conversation.view(), tools, setup.output or None)


@dataclass(slots=True)
class ScriptStack:
    """A script. Where it stands is not kept: it follows from `code`, `scope` and `answers`.

    Its requests are numbered from 0. `requests` has the first entry of each, `calls` those that are
    open, and `answers` those that are settled. The output of a `captured` one goes to its caller.
    """

    id: str
    code: str
    scope: dict[str, Json]
    start: ScriptStart
    caller: "ProgramStack | AgentStack"
    captured: bool
    meters: tuple[Meter, ...]
    requests: list[AnyEntry] = field(default_factory=list)
    calls: dict[int, Call] = field(default_factory=dict)
    answers: dict[int, Answer] = field(default_factory=dict)
    taint: str = ""


Stack: TypeAlias = ProgramStack | AgentStack | ScriptStack


def owner_of(stack: Stack) -> ProgramStack | AgentStack:
    """A script acts for the program or the agent that runs it, with that one's tools and rights."""
    return stack.caller if isinstance(stack, ScriptStack) else stack


def callers_of(stack: Stack) -> Iterator[Stack]:
    """The stacks that wait for this one, from the nearest outwards."""
    while True:
        if isinstance(stack, ProgramStack):
            caller = stack.parent or (stack.branch.caller if stack.branch else None)
        elif isinstance(stack, ScriptStack):
            caller = stack.caller
        else:
            caller = stack.caller[0] if stack.caller else None
        if caller is None:
            return
        yield (stack := caller)


def is_captured(stack: Stack) -> bool:
    """Whether what it says goes to a caller, and not to the person."""
    if isinstance(stack, ScriptStack):
        return stack.captured or is_captured(stack.caller)
    return isinstance(stack, ProgramStack) and bool(stack.branch and stack.branch.caller)


@dataclass(slots=True)
class Turn:
    """`stopping` is how it will end once its running tools have. `roots` is by stack."""

    start: TurnStart
    meter: Meter
    new_budget: Budget | None = None
    said: str | None = None
    roots: dict[str, Root] = field(default_factory=dict)
    unheard: list[str] = field(default_factory=list)  # failures that no caller was waiting for
    halt: Halt | None = None
    stopping: Outcome | None = None
    end: TurnEnd | None = None
    changes: list[Change] = field(default_factory=list)  # once a previewed turn has ended
    refusal: str | None = None  # why its plan was refused


@dataclass(slots=True, eq=False)
class Step:
    """A change of the latest plan."""

    hold: Hold
    change: Change


@dataclass(slots=True, eq=False)
class Exchange:
    """What one pass asked and was told. `used_at` is the entry that has it in this pass, if any.

    `prompt` is a model's setup, its list of messages, and how long that list was. `summary` is
    the one that the model was sent.
    """

    key: bytes
    intent: AnyEntry
    place: tuple[int, ...]
    used_at: int
    is_whole: bool
    prompt: tuple[Setup, Sequence[Message], int] | None = None
    replies: tuple[AnyEntry, ...] = ()
    summary: Summary | None = None


@dataclass(slots=True)
class Pass:
    """One run through a previewed turn. All after entry `held_after` is only a preview.

    `idle` grows while it repeats itself, and `useful` counts the holds from before it did.
    """

    held_after: int = 0
    holds: list[Hold] = field(default_factory=list)
    is_provisional: bool = False  # it has made a read that could not see a held change
    is_unsure: bool = False  # a failure may come only from what is held
    shown: int = 0  # the last print that was shown as a preview's
    seen: set[bytes] = field(default_factory=set)
    repeats: Counter[bytes] = field(default_factory=Counter)  # how often it has held each change
    has_looked: bool = False
    idle: int = 0
    useful: int = 0

    @property
    def is_stalled(self) -> bool:
        return self.idle >= _STALLED


@dataclass(slots=True)
class Preview:
    """The open turn's passes and plans. No rewind goes back past entry `checkpoint`.

    `before` has what the turn may change, as it was before it. `saved` has the same of older
    conversations, and None for one that did not exist. `steps` is by the number of their `Hold`.
    """

    before: "State"
    checkpoint: int
    saved: dict[str, AgentStack | None] = field(default_factory=dict)
    timeline: list[AnyEntry] = field(default_factory=list)
    stage: Literal["preview", "check", "apply"] = "preview"
    current: Pass = field(default_factory=Pass)
    unsaid: dict[int, Say] = field(default_factory=dict)

    question: str = ""
    approved_at: int = 0
    refusal: str | None = None
    steps: dict[int, Step] = field(default_factory=dict)
    unspent: dict[bytes, list[Step]] = field(default_factory=dict)
    running: dict[tuple[str, int], Step] = field(default_factory=dict)
    spent: dict[int, Step] = field(default_factory=dict)  # started or skipped, of any plan
    repeats: Counter[bytes] = field(default_factory=Counter)  # how often each change is in `spent`

    exchanges: dict[int, Exchange] = field(default_factory=dict)
    awaited: dict[tuple[str, int], Exchange] = field(default_factory=dict)
    unused: dict[bytes, list[Exchange]] = field(default_factory=dict)

    failures: list[tuple[str, str]] = field(default_factory=list)  # programs and their errors
    may_mend: bool = True

    @property
    def is_holding(self) -> bool:
        return self.stage != "apply" or bool(self.current.held_after)

    def changes(self) -> list[Change]:
        return [step.change for _, step in sorted((self.spent | self.steps).items())]


class Shape(NamedTuple):
    """What a compiler was shown of a tool's result, if anything. `declared` is as in `Look`."""

    schema: dict[str, Json] | None
    declared: str
    untrusted: bool


@dataclass(slots=True)
class State:
    """`active` stacks have work left, and `ready` ones may have something to decide now.

    A field that grows with the log may be lazy: see `engine.snapshots`. To go through all of one
    then takes a full fold.
    """

    length: int = 0
    time: float = 0.0
    scope: dict[str, Json] = field(default_factory=dict)
    shared: dict[str, dict[str, Json]] = field(default_factory=dict)
    memory: str = ""
    metadata: dict[str, Json] = field(default_factory=dict)
    turns: "list[Turn] | LazyList[Turn]" = field(default_factory=list)
    listings: "set[str] | LazySet[str]" = field(default_factory=set)  # of all programs that ran
    queue: dict[int, Queued] = field(default_factory=dict)  # messages that wait for a turn
    message_keys: "dict[str, int] | LazyDict[str, int]" = field(default_factory=dict)  # of all
    stacks: "dict[str, Stack] | LazyDict[str, Stack]" = field(default_factory=dict)
    active: dict[str, Stack] = field(default_factory=dict)
    ready: dict[str, Stack] = field(default_factory=dict)
    in_flight: dict[int, AskOracle | ToolCall] = field(default_factory=dict)
    exclusive: int = 0  # the latest call that took shared state
    timers: dict[tuple[str, int], float] = field(default_factory=dict)
    asked: dict[str, AskHuman] = field(default_factory=dict)
    answers: "dict[str, str] | LazyDict[str, str]" = field(default_factory=dict)
    setups: dict[str, Setup] = field(default_factory=dict)
    changes: dict[str, Configure] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    edits: list[Edit] = field(default_factory=list)  # those that wait for their answer
    eval: Eval | None = None
    canned: set[int] = field(default_factory=set)  # those of the eval's results that were given
    preview: Preview | None = None
    trust: Trust = field(default_factory=Trust)
    files: dict[str, tuple[Reference, ...]] = field(default_factory=dict)  # no preview undoes it
    shapes: dict[str, Shape] = field(default_factory=dict)  # by tool; nor these

    @property
    def open_turn(self) -> Turn | None:
        return self.turns[-1] if self.turns and not self.turns[-1].end else None

    @property
    def is_previewing(self) -> bool:
        return bool(self.preview and self.preview.is_holding)

    @property
    def status(self) -> Status:
        if self.queue and not self.open_turn:
            return "paused"
        if not self.turns:
            return "done"
        if settled := self.turns[-1].end or self.turns[-1].halt:
            return settled.status
        return "waiting" if self.asked or self.timers else "paused"

    def recent_turns(self) -> list[Turn]:
        """Those back to the earliest program that a compiler may be shown, the oldest first."""
        recent, programs = [], 0
        for turn in islice(reversed(self.turns), _RECENT_TURNS):
            recent.append(turn)
            programs += bool(turn.start.program)
            if programs > EARLIER_PROGRAMS:  # the last may be the one that it mends
                break
        return recent[::-1]

    def agent_stack(self, id: str) -> AgentStack:
        stack = self.stacks[id]
        assert isinstance(stack, AgentStack)
        return stack

    def program_stack(self, id: str) -> ProgramStack:
        stack = self.stacks[id]
        assert isinstance(stack, ProgramStack)
        return stack

    def script_stack(self, id: str) -> ScriptStack:
        stack = self.stacks[id]
        assert isinstance(stack, ScriptStack)
        return stack

    def taint_of(self, stack: Stack) -> str:
        """For a program, with what the instruction at its position reads."""
        if stack.taint or not (self.trust.turns and isinstance(stack, ProgramStack)):
            return stack.taint
        from kvist.core.literals import reads_at  # most sessions have no taint

        names, paths = reads_at(stack.code, stack.position)
        taints = [stack.taints[name] for name in names if name in stack.taints]
        for path in paths:
            taints += [one for key, one in self.trust.shared.items() if key[: len(path)] == path]
        return min(taints, default="")

    def question(self, id: str) -> Question:
        entry = self.asked[id]
        return question_in(entry, self.agent_of(entry.stack))

    def agent_of(self, stack: str) -> str | None:
        owner = stack and owner_of(self.stacks[stack])
        return owner.agent if isinstance(owner, AgentStack) else None

    def cut_off_at(self, question: AskHuman) -> int | None:
        """The number of the `ToolCall` that an open question is about, if a stop cut that off."""
        if question.form != "doubt":
            return None
        call = self.stacks[question.stack].calls[question.slot]
        return call.since if call.interruption and call.interruption.cause == "stopped" else None

    def take_edits(self, answer: HumanResponse) -> list[Edit]:
        """Any others were parted from their answer by a fork."""
        edits, self.edits = self.edits[len(self.edits) - answer.edits :], []
        assert len(edits) == answer.edits and all(one.question == answer.question for one in edits)
        return edits

    def doubt_about(self, stack: str, slot: int) -> str | None:
        """The id of the open question that asks for this call's outcome, if there is one."""
        place = "doubt", stack, slot
        return next(
            (id for id, q in self.asked.items() if (q.form, q.stack, q.slot) == place), None
        )

    def working(self, agent: str) -> list[AgentStack]:
        """The agent's stacks that are in the middle of a task."""
        stacks = [stack for stack in list(self.active.values()) if isinstance(stack, AgentStack)]
        return [stack for stack in stacks if stack.agent == agent and stack.working_on]

    def activate(self, stack: Stack) -> None:
        self.stacks[stack.id] = self.active[stack.id] = self.ready[stack.id] = stack

    def mark_ready(self, stack: Stack) -> None:
        self.ready[stack.id] = stack

    def mark_all_ready(self) -> None:
        """So that what comes next depends on the log alone, and not on who folded it."""
        self.ready = dict(self.active)

    def timers_by_due(self) -> list[tuple[float, Wake]]:
        timers = sorted(self.timers.items(), key=lambda timer: timer[1])
        return [(due, Wake(stack=stack, slot=slot)) for (stack, slot), due in timers]

    def spend_time(self, stack: Stack, until: float, seconds: float) -> None:
        """Effects overlap, so one counts only for the time since the entry before its result."""
        for meter in stack.meters if seconds else ():
            meter.seconds += max(min(seconds, until - self.time), 0)


def question_in(entry: AskHuman, agent: str | None) -> Question:
    id, choices = f"q{entry.seq}", list(entry.choices)
    if entry.form == "plan":
        changes, dropped, partial = list(entry.changes), list(entry.dropped), entry.partial
        text = "\n".join([*plan_lines(changes, dropped, partial), entry.text])
        return Question(id, "plan", text, choices, None, None, None, changes, dropped, partial)
    return Question(id, entry.form, entry.text, choices, agent, entry.tool, entry.arguments)
