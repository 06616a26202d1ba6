"""The entries of a log. They are the stored format: add fields with defaults, and change none.

`stack` names the program, loop pass, script or agent conversation that an entry belongs to. `slot`
tells apart the calls that one model reply made, or numbers the requests of a script. On a script's
stack, `line` is the line of the script that an entry came from. `replaced` marks the new value that
a fork was made with. `untrusted` marks what a stranger's text may have gone into (`core.trust`).
"""

from typing import Literal, TypeAlias, TypeVar, cast

import msgspec

from kvist.core.budget import Budget
from kvist.core.changes import Change
from kvist.core.directives import Directive, Job
from kvist.core.messages import Message, Record, ToolSpec, ToolUse, Usage
from kvist.core.rewrites import Rewrite
from kvist.errors import BadValueError
from kvist.files import Reference
from kvist.scripts.requests import Use
from kvist.values import Json

FORMAT = 5


class Entry(Record, frozen=True, kw_only=True, tag_field="kind", tag=True):
    """One fact in a session's log. `kvist.entries` has a subclass for each kind.

    Attributes:
        seq: Its number in the log, from 1.
        time: When it was written, in seconds since 1970.
        stack: The program, loop pass, script or conversation that it belongs to, if any.
        files: The references of the files that came into the session with it.
    """

    seq: int = 0
    time: float = 0.0
    stack: str = ""
    files: tuple[Reference, ...] = ()

    @property
    def kind(self) -> str:
        """The name of the entry's class, such as `ToolResult`."""
        return type(self).__name__


# Turns


class ProgramBranch(Record, frozen=True):
    """A program that runs on its own copy of the scope that there was at entry `at`."""

    program: str
    scope: dict[str, Json]
    at: int
    untrusted: bool = False


class TurnStart(Entry, frozen=True, kw_only=True):
    """A program in line syntax, compiled from `source`; or jobs for agents; or branches.

    `usage` and `seconds` are what compiling took. `format` is the stored format of the release that
    began the turn, or 0 before format 3. With `edited`, a person changed the program after it was
    compiled, so it may not do what `source` says. With `preview`, changes wait for a plan. If that
    fails, a `mendable` program may be compiled again. A saved program's `parameters` are set
    as variables. With `has_deps`, the session was given `deps`, so a resume needs some too.
    The author of an `untrusted` program had seen untrusted text.
    If the turn is `redacted`, an answer in free text needs the app's `redact` too.
    `queued` is the number of the `Queued` message that the turn is for.
    """

    source: str = ""
    program: str | None = None
    jobs: tuple[Job, ...] = ()
    branches: tuple[ProgramBranch, ...] = ()
    budget: Budget
    usage: Usage | None = None
    seconds: float = 0.0
    format: int = 0
    edited: bool = False
    preview: bool = False
    mendable: bool = False
    has_deps: bool = False
    redacted: bool = False
    parameters: dict[str, Json] = msgspec.field(default_factory=dict)
    untrusted: bool = False
    queued: int = 0


class Queued(Entry, frozen=True, kw_only=True):
    """A message waits for a turn of its own, with the fields that a `TurnStart` also has.

    One that `interrupts` ends the turns before it. No two have the same `key`, if they have one.
    """

    job: Job
    budget: Budget
    preview: bool = False
    has_deps: bool = False
    redacted: bool = False
    interrupts: bool = False
    key: str = ""


class Halt(Entry, frozen=True, kw_only=True):
    """The turn can go no further until someone resumes it, or a compiler mends its program."""

    status: Literal["limit", "failed"]
    reason: str
    mendable: bool = False


class Resume(Entry, frozen=True, kw_only=True):
    """Someone carried on after a `Halt`, perhaps under a new `budget`."""

    budget: Budget | None = None


class TurnEnd(Entry, frozen=True, kw_only=True):
    """The turn has ended, for good."""

    status: Literal["done", "failed", "cancelled"]
    error: str | None = None


# Programs


class ScopeChange(Entry, frozen=True, kw_only=True):
    """What was done to the scope from outside a program."""

    values: dict[str, Json] = msgspec.field(default_factory=dict)
    removed: tuple[str, ...] = ()


class Say(Entry, frozen=True, kw_only=True):
    """A `captured` text is not shown. It is part of what `run_python` returns.

    Nor is one that a previewed turn has `held`, until a later `Say` has its number as `of`.
    """

    text: str
    line: int = 0
    captured: bool = False
    held: bool = False
    of: int = 0

    @property
    def _is_shown(self) -> bool:
        return not (self.captured or self.held)


class Assign(Entry, frozen=True, kw_only=True):
    """A program set a variable."""

    name: str
    value: Json


class Choice(Entry, frozen=True, kw_only=True):
    """Whether the body of the `if` or `repeat` on `line` runs next."""

    line: int
    enter: bool
    count: int | None = None


class Each(Entry, frozen=True, kw_only=True):
    """An `each` loop starts on these items."""

    items: list[Json]


class Pass(Entry, frozen=True, kw_only=True):
    """One pass of an `each` starts, on a stack of its own."""

    index: int


class Stop(Entry, frozen=True, kw_only=True):
    """The program reached `done`, or a value that it cannot use."""

    error: str | None = None


# Scripts


class ScriptStart(Entry, frozen=True, kw_only=True):
    """A script starts, on a stack of its own. It keeps this time zone and version of Python."""

    slot: int = 0
    zone: str = ""
    python: str = ""


class Reading(Entry, frozen=True, kw_only=True):
    """The time in seconds since 1970, or the seed of the script's random numbers."""

    what: Literal["clock", "random"]
    value: int | float = 0
    line: int = 0


class ScriptEnd(Entry, frozen=True, kw_only=True):
    """What a script leaves in the scope, and the exception that ended it, if one did."""

    values: dict[str, Json] = msgspec.field(default_factory=dict)
    removed: tuple[str, ...] = ()
    error: str | None = None
    line: int = 0


# Agents


class TaskDefinition(Entry, frozen=True, kw_only=True):
    """An agent starts on a prompt. `task` names the `Task` that it came from, if one did.

    With `untrusted`, a template put untrusted text into the prompt.
    """

    agent: str
    prompt: str
    task: str = ""
    budget: Budget | None = None
    untrusted: bool = False


class Config(Entry, frozen=True, kw_only=True):
    """How an agent's config differs from the last one logged. None is unchanged.

    With `takes_over`, that agent goes on with the stack's conversation, as after a `Handover`.
    `fallbacks` counts the models that stand in for the first.
    """

    agent: str
    instructions: str | None = None
    model: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    output: dict[str, Json] | None = None
    window: int | None = None
    fallbacks: int | None = None
    takes_over: bool = False


class Configure(Entry, frozen=True, kw_only=True):
    """A change to an agent, for this session.

    With `templated`, `instructions` is a template. With `lent`, `model` is the name of an object.
    With `untrusted`, a template put untrusted text into `task`.
    """

    agent: str
    instructions: str | None = None
    templated: bool = False
    task: str | None = None
    tools: tuple[str, ...] | None = None
    model: str | None = None
    lent: bool = False
    untrusted: bool = False


class OutsideInput(Entry, frozen=True, kw_only=True):
    """A message for an agent, which it reads before its next model call.

    One from outside goes to the main stack. One whose `sender` is a stack finds the agent where it
    is at work, and `agent` may then also name a stack.
    """

    agent: str
    text: str
    sender: str = ""


class MemoryScope(Entry, frozen=True, kw_only=True):
    """The part of long-term memory that the session is confined to."""

    scope: str


class Metadata(Entry, frozen=True, kw_only=True):
    """What the app says of the session, such as its tenant and its user. No value ever changes."""

    values: dict[str, Json]


class ChatHistory(Entry, frozen=True, kw_only=True):
    """A chat that was held elsewhere starts an agent's main conversation. None of its calls run."""

    agent: str
    messages: tuple[Message, ...]


class Recall(Entry, frozen=True, kw_only=True):
    """What a template's `learnings` were read as, and whether any of them is `untrusted`."""

    text: str = ""
    untrusted: bool = False


class SummaryLine(Record, frozen=True):
    """A `text` in place of message number `of`, or with no text that message itself."""

    of: int = -1
    text: str = ""


class Summary(Entry, frozen=True, kw_only=True):
    """A conversation is condensed to fit its model. This holds until the stack's next `Summary`.

    Attributes:
        skip: How many of the first messages a request leaves out. They are numbered from 0.
        lines: What takes their place. Texts that follow each other make one message.
        clips: For each message that is cut to an excerpt, its number and the excerpt's length.
        lost: How many of the person's messages and answers are cut or left out.
        room: The characters that it was made to fit in, or 0 if there was no limit.
        opener: The tool that the agent is offered from now on, to read what is left out.
        page: How many characters that tool gives at once.
    """

    skip: int = 0
    lines: tuple[SummaryLine, ...] = ()
    clips: tuple[tuple[int, int], ...] = ()
    lost: int = 0
    room: int = 0
    opener: ToolSpec
    page: int


class AskOracle(Entry, frozen=True, kw_only=True):
    """A model call, `delay` seconds from now.

    The request is the last `Config` and the stack's conversation, without its first `skip`
    messages and with tool results cut to `clip` characters. With `notice`, it tells the model of
    each place where messages are left out. With `untrusted`, a template put untrusted text into
    the instructions. `fallback` tells which of the agent's models is asked, from 0.
    Once the stack has a `Summary`, that alone shapes the request, and `skip` only repeats it.
    `rewrite` is what hooks then made of that request.
    """

    skip: int = 0
    clip: int = 0
    delay: float = 0
    notice: bool = False
    fallback: int = 0
    rewrite: Rewrite | None = None
    untrusted: bool = False


class OracleResponse(Entry, frozen=True, kw_only=True):
    """A model's reply, with the fields of `Reply` and the `seconds` that it took."""

    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    stop: Literal["complete", "cut_off", "refused", "paused"] = "complete"
    usage: Usage | None = None
    extras: dict[str, Json] | None = None
    model: str = ""
    seconds: float = 0.0
    replaced: bool = False


class OracleFailure(Entry, frozen=True, kw_only=True):
    """A model call gave no reply. The causes are `OracleError`'s, and `fault` for any other.

    `usage` is what the provider charged all the same. `model` names it, if the agent has several.
    With the cause `hook` there was a reply, and a hook kept it out of the log.
    """

    error: str
    cause: Literal["outage", "overflow", "rejected", "fault", "hook"]
    retry_after: float | None = None
    seconds: float = 0.0
    usage: Usage | None = None
    model: str = ""


class Correction(Entry, frozen=True, kw_only=True):
    """The model is told why its answer does not fit the agent's output type."""

    text: str


class TaskResult(Entry, frozen=True, kw_only=True):
    """A task ended. In a chain, `then` is the next one."""

    value: Json = None
    error: str | None = None
    then: Job | None = None


# Calls of tools, people and agents


class StateWrite(Record, frozen=True, kw_only=True, tag_field="kind", tag=True):
    """What a tool did to one namespace of shared state."""

    namespace: str
    values: dict[str, Json] = msgspec.field(default_factory=dict)
    removed: tuple[str, ...] = ()


class Handover(Record, frozen=True, kw_only=True, tag_field="kind", tag=True):
    """Once the calls of this reply are settled, another agent goes on with the conversation."""

    agent: str


class Intercept(Entry, frozen=True, kw_only=True):
    """A hook changed the arguments of a call, or refused it, before anything else became of it.

    Attributes:
        slot: As in a `ToolCall`.
        tool: The tool's name.
        asked: The arguments that it was asked for with.
        arguments: Those that it goes on with, unless it is refused.
        refusal: The error that it gets, if it is refused.
        line: In a script, the line that made the call.
        preview: Whether the hook was told that this is a preview.
    """

    slot: int = 0
    tool: str
    asked: dict[str, Json]
    arguments: dict[str, Json] | None = None
    refusal: str | None = None
    line: int = 0
    preview: bool = False


class ToolCall(Entry, frozen=True, kw_only=True):
    """A tool is about to start. This is committed first, so a crash cannot hide that it ran.

    Attributes:
        slot: Tells apart the calls of one reply. The call's `ToolResult` has the same one.
        tool: The tool's name.
        arguments: The arguments by name.
        key: The idempotency key, which is the same for every attempt at the call.
        exclusive: Whether the tool takes shared state, and so runs alone.
        line: In a script, the line that made the call.
        idempotent: Whether the tool was that at the time. Formats before 3 do not say.
        change: In a previewed turn, the number of the `Hold` that the person approved.
        untrusted: Whether its result is untrusted, through the tool or through an argument.
        chosen: Options, dates and small numbers among the arguments, which were picked after
            untrusted text was read. The result does not vouch for them.
    """

    slot: int = 0
    tool: str
    arguments: dict[str, Json]
    key: str = ""
    exclusive: bool = False
    line: int = 0
    idempotent: bool = False
    change: int = 0
    untrusted: bool = False
    chosen: tuple[Json, ...] = ()


class ToolResult(Entry, frozen=True, kw_only=True):
    """What a tool gave, or why it did not run. A call that a person refused has none.

    Attributes:
        slot: The `slot` of its call.
        tool: The tool's name.
        value: What it returned, as JSON. A dataclass or a Pydantic model has become a dict.
        error: Why it failed, or `None`.
        then: What it returned in place of a value, such as an `Ask` or a `Wait`.
        changes: What it did to shared state and to agents. They take effect with this entry.
        seconds: How long it ran.
        line: In a script, the line of a call that did not run.
        base: In a script, the built-in exception that the tool's own derives from.
        note: What a model reads after the value, such as a warning. Programs get only the value.
        withheld: Whether the tool succeeded, and `error` only tells why its value is not here.
        replaced: Whether a fork was made with this result, in place of the tool's own.
        untrusted: Whether the tool read untrusted text from memory or from shared state. The
            result is also untrusted if its `ToolCall` says so.
        played: In an eval, what gave it: the `recording`, a `stand-in` for a change, a `live`
            read, or nothing because the read was `blocked`.
        canned: With `recording`, the number of that result in the `Eval` entry, from 1.
    """

    slot: int = 0
    tool: str
    value: Json = None
    error: str | None = None
    then: Directive | None = None
    changes: tuple[StateWrite | Handover | Configure | OutsideInput, ...] = ()
    seconds: float = 0.0
    line: int = 0
    base: str = ""
    note: str = ""
    withheld: bool = False
    replaced: bool = False
    untrusted: bool = False
    played: Literal["", "recording", "stand-in", "live", "blocked"] = ""
    canned: int = 0


class Canned(Record, frozen=True, kw_only=True):
    """The result that an eval gives a call. `turn` counts from 0.

    A `loose` one was written by a person: it fits any call that has these arguments among others.
    """

    arguments: dict[str, Json]
    result: ToolResult
    agent: str | None = None
    turn: int = 0
    loose: bool = False


class Eval(Entry, frozen=True, kw_only=True):
    """The session belongs to an eval, so from here on no tool that changes something runs in it.

    Attributes:
        run: The id of the eval.
        case: The name of the case.
        results: What its tools answer with.
        clocks: When each of the recording's turns began, for the clock of scripts.
        offline: Whether a read that has no result here is blocked, and not made.
    """

    run: str
    case: str = ""
    results: tuple[Canned, ...] = ()
    clocks: tuple[float, ...] = ()
    offline: bool = False


class Interrupted(Entry, frozen=True, kw_only=True):
    """An attempt ended with no result, or an approval lapsed. With no slot, it was a model call.

    An `unstarted` call is not in doubt: its run was stopped between the commit and the start.
    """

    slot: int | None = None
    cause: Literal["stopped", "timeout", "error", "forked", "unstarted"]
    detail: str = ""
    seconds: float = 0.0


class Wake(Entry, frozen=True, kw_only=True):
    """A timer ran out."""

    slot: int = 0


class AskHuman(Entry, frozen=True, kw_only=True):
    """A question for the person. Its id is `q` and its `seq`, and `form` is its kind.

    A plan belongs to no stack. Its `changes`, `dropped` and `partial` are as in `Question`.
    """

    slot: int = 0
    form: Literal["ask", "approve", "doubt", "plan"]
    text: str
    choices: tuple[str, ...] = ()
    tool: str | None = None
    arguments: dict[str, Json] | None = None
    line: int = 0
    changes: tuple[Change, ...] = ()
    dropped: tuple[Change, ...] = ()
    partial: str = ""


class Edit(Entry, frozen=True, kw_only=True):
    """The approver gave a call other `arguments`, or with none struck it out.

    `change` is its number in a plan. An edit counts only together with the answer that follows it.
    """

    question: str
    change: int = 0
    arguments: dict[str, Json] | None = None


class HumanResponse(Entry, frozen=True, kw_only=True):
    """The person's answer. `question` is the question's id, and `by` tells who gave it, if known.

    `edits` is how many of the entries just before it are `Edit`s that belong to it.
    """

    question: str
    text: str
    replaced: bool = False
    by: str = ""
    edits: int = 0


class AgentCall(Entry, frozen=True, kw_only=True):
    """A program, a script or an agent gives a `job` to an agent."""

    slot: int = 0
    job: Job
    line: int = 0


class AgentResult(Entry, frozen=True, kw_only=True):
    """The answer or the error of an `AgentCall`, as its caller gets it."""

    slot: int = 0
    agent: str
    value: Json = None
    error: str | None = None
    replaced: bool = False


# Previews


class Hold(Entry, frozen=True, kw_only=True):
    """A call that would change something is not made.

    Attributes:
        slot: As in a `ToolCall`.
        tool: The tool's name.
        arguments: The arguments that it was asked for with.
        shown: The same with their defaults, if it has any.
        use: What its caller does with the result: `unused`, `printed` or `needed`.
        agent: The agent that asked for it, if one did.
        task: The task whose tools that agent had.
        line: In a script, the line that made the call.
        exclusive: Whether the tool takes shared state.
        provisional: As in `Change`.
        diff: As in `Change`.
        warning: As in `Change`.
        struck: If the person struck this call out of a plan, the number of its `Hold` there.
    """

    slot: int = 0
    tool: str
    arguments: dict[str, Json]
    shown: dict[str, Json] | None = None
    use: Use = "unused"
    agent: str | None = None
    task: str = ""
    line: int = 0
    exclusive: bool = False
    provisional: bool = False
    diff: str = ""
    warning: str = ""
    struck: int = 0


class Reuse(Entry, frozen=True, kw_only=True):
    """A question, a model call or a reading is the same as entry `of`, and gets what that got."""

    slot: int = 0
    of: int
    line: int = 0


class Apply(Entry, frozen=True, kw_only=True):
    """The plan is as approved. The turn goes back to its first held change, and now makes them."""


class Recheck(Entry, frozen=True, kw_only=True):
    """The reads are made again, since they are old. In a fork, the approval has also `lapsed`."""

    lapsed: bool = False


class Mend(Entry, frozen=True, kw_only=True):
    """A failed preview starts over with this `program`, or with its own if there was no better.

    `usage`, `seconds` and `untrusted` are as in `TurnStart`.
    """

    program: str | None = None
    usage: Usage | None = None
    seconds: float = 0.0
    untrusted: bool = False


# What a compiler was shown


class Look(Entry, frozen=True, kw_only=True):
    """A read-only tool was called for the compiler of a previewed turn. Its result is not kept.

    Attributes:
        tool: The tool's name.
        arguments: The arguments by name.
        head: If it read a file, the first lines, which the compiler was shown.
        shape: Otherwise a JSON Schema of the result, unless that was empty.
        declared: With any look for a shape, a digest of the tool's own schemas at the time.
        error: Why there was no result, or `None`. The compiler is not told.
        untrusted: Whether the result was untrusted.
    """

    tool: str
    arguments: dict[str, Json] = msgspec.field(default_factory=dict)
    head: str | None = None
    shape: dict[str, Json] | None = None
    declared: str = ""
    error: str | None = None
    untrusted: bool = False


class Trial(Entry, frozen=True, kw_only=True):
    """A compiler had a program previewed apart from the session, which it did not change.

    Attributes:
        program: The program, in line syntax.
        reads: The calls of read-only tools that it made, each only once.
        planned: How many changes it would have made.
        error: Why it failed, or `None`.
        stopped: Whether it came to something that a trial does not do, such as a question.
        shapes: By tool, a JSON Schema of results whose fields the tool does not declare.
        declared: For each of those tools, the digest that a `Look` has.
        untrusted: Whether untrusted text had reached the program.
    """

    program: str
    reads: tuple[ToolUse, ...] = ()
    planned: int = 0
    error: str | None = None
    stopped: bool = False
    shapes: dict[str, dict[str, Json]] = msgspec.field(default_factory=dict)
    declared: dict[str, str] = msgspec.field(default_factory=dict)
    untrusted: bool = False


AnyEntry: TypeAlias = (
    TurnStart | Queued | Halt | Resume | TurnEnd
    | ScopeChange | Say | Assign | Choice | Each | Pass | Stop
    | ScriptStart | Reading | ScriptEnd
    | TaskDefinition | Config | Configure | OutsideInput | MemoryScope | Metadata | Recall
    | Summary | ChatHistory
    | AskOracle | OracleResponse | OracleFailure | Correction | TaskResult
    | ToolCall | ToolResult | Interrupted | Wake | Eval
    | AskHuman | Edit | HumanResponse | AgentCall | AgentResult
    | Intercept
    | Hold | Reuse | Apply | Recheck | Mend
    | Look | Trial
)  # fmt: skip

encode = msgspec.json.Encoder().encode
_decoder: "msgspec.json.Decoder[AnyEntry]" = msgspec.json.Decoder(AnyEntry)
decode = _decoder.decode

_E = TypeVar("_E", bound=Entry)


def readable(entry: _E, what: str) -> _E:
    """An entry made from outside values, as it will be read back. Only reading checks its types."""
    try:
        return cast(_E, decode(encode(entry)))
    except (msgspec.MsgspecError, TypeError, ValueError, OverflowError) as error:
        raise BadValueError(f"{what} cannot be stored: {error}") from None
