"""Entries as the page shows them: short previews for the timeline, and the details of one."""

import json
from itertools import islice

import msgspec

from kvist.core import entries as kinds
from kvist.core.context import Setup
from kvist.core.entries import AnyEntry
from kvist.core.state import (
    AgentStack,
    ProgramStack,
    ScriptStack,
    Stack,
    State,
    is_captured,
    owner_of,
)
from kvist.engine.journal import Journal, read_entry, read_log
from kvist.errors import StoreError
from kvist.files import MARK, abridged, named_in
from kvist.history.results import questions_of
from kvist.language.parser import script_program
from kvist.monitor.diagrams.agents import agent_of
from kvist.monitor.diagrams.marks import Mark, mark_of, marks_of
from kvist.monitor.markdown import markdown_tree
from kvist.stores.protocol import Store
from kvist.values import Json

_SHORT_ENTRY = 700
_FILE = MARK.encode()
_LONGEST_TEXT, _SHORTEST_TEXT = 300, 40
_MOST_ITEMS, _DEEPEST = 24, 6
_NAMES = {"kind", "stack", "tool", "agent", "question", "sender"}
_VALUES = {"value", "values", "items", "arguments", "asked", "choices", "removed"}


def entry_previews(store: Store, session: str, after: int, until: int) -> list[Json]:
    """Read a range of entries with long values cut short, so that the timeline loads fast.

    An entry also has the fields of its `Mark`. So an answer's own `by` becomes `answered_by`.
    """
    lines, marks = store.read(session, after, until), marks_of(store, session, until)
    try:
        return [_preview(line, marks.get(seq)) for seq, line in enumerate(lines, after + 1)]
    except msgspec.DecodeError as error:
        raise StoreError(f"an entry of session {session!r} cannot be read: {error}") from None


def _preview(line: bytes, mark: Mark | None) -> Json:
    if len(line) <= _SHORT_ENTRY and not mark and b'"by":' not in line and _FILE not in line:
        return msgspec.Raw(line)
    fields = msgspec.json.decode(line)
    if _FILE in line:
        fields = abridged(fields)
    fields.pop("extras", None)
    if "by" in fields:
        fields["answered_by"] = fields.pop("by")
    for name in fields.keys() - _NAMES if len(line) > _SHORT_ENTRY else ():
        fields[name] = _cut(fields[name], 1, 1, name in _VALUES)
    return fields | (msgspec.to_builtins(mark) if mark else {})


def _cut(value: Json, share: float, depth: int, counted: bool) -> Json:
    """Shorten a value to its `share` of the space. The items of a container divide its share.

    If `counted`, a last item tells how many are left out. A list of records must not have one.
    """
    if isinstance(value, str):
        room = max(int(_LONGEST_TEXT * share), _SHORTEST_TEXT)
        return value if len(value) <= room else f"{value[:room]}…"
    if not value or not isinstance(value, dict | list):
        return value
    if depth > _DEEPEST or share < 0.002:
        return "…"
    share /= max(min(len(value), _MOST_ITEMS) / 2, 1)
    rest = [f"… {len(value) - _MOST_ITEMS:,} more"] if counted and len(value) > _MOST_ITEMS else []
    if isinstance(value, list):
        return [_cut(item, share, depth + 1, counted) for item in value[:_MOST_ITEMS]] + rest
    return {
        _cut(key, 1 / 3, depth, counted): _cut(value[key], share, depth + 1, counted)
        for key in islice(value, _MOST_ITEMS)
    } | dict.fromkeys(rest, "…")


def next_entry_details(journal: Journal, messages: int | None, stored: bytes = b"") -> msgspec.Raw:
    """Fold the journal's next entry, and describe it with the state around it.

    Some facts must be read before the entry is folded, such as the call that it answers. The result
    is encoded at once, because the cached journal's state will change. `stored` is the entry, if
    the caller has read it.
    """
    state = journal.state
    stored = stored or journal.store.read(journal.session, state.length, state.length + 1)[0]
    entry = read_entry(journal.session, state.length + 1, stored)
    stack, opener = state.stacks.get(entry.stack), _opening_entry(journal, entry)
    script, script_line = _script_of(stack, opener or entry)
    place = _program_of(stack) if entry.stack else _stopped_program(state, entry)
    line = abs(place.position) + (script_line or _failed_line(journal, entry)) if place else 0
    if isinstance(entry, kinds.Say) and entry.of and not script:  # its program has moved on
        line = 0
    mark = mark_of(state, entry)
    request = _request(stack, messages) if isinstance(opener, kinds.AskOracle) else None
    by = agent_of(state, entry)
    is_late = _call_in_doubt(state, entry)

    journal.take([stored])
    stack = state.stacks.get(entry.stack, stack)
    place = place or _program_of(stack)
    agent = by or getattr(entry, "agent", None)
    text = _text_of(entry)
    program = _program(journal, place, line)
    if script and script.captured:  # an agent wrote it; its listing starts with the line `python`
        listing = str(script_program(script.code))
        program = {"listing": listing, "source": "", "line": script_line + 1, "next": []}
    details = {
        "entry": entry,
        "opener": opener,
        "markdown": markdown_tree(text) if isinstance(text, str) and text else None,
        "status": state.status,
        "usage": msgspec.structs.asdict(state.usage),
        "scope": place.scope if place else state.scope,
        "state": state.shared,
        "questions": questions_of(state),
        "agent": agent,
        "by": by,
        "late": bool(is_late),
        "stage": mark.stage,
        "tentative": mark.tentative,
        "reused": mark.reused or None,
        "changes": state.turns[-1].changes if isinstance(entry, kinds.TurnEnd) else [],
        "config": _config(state, entry, stack, agent),
        "request": _request(stack, messages) if isinstance(entry, kinds.AskOracle) else request,
        "program": program,
        "editable": _editable(entry),
        "files": named_in([entry, opener], state.files),
    }
    return msgspec.Raw(msgspec.json.encode(details))


def _opening_entry(journal: Journal, entry: AnyEntry) -> AnyEntry | None:
    """Return the question or the call that `entry` answers, if there is one."""
    state = journal.state
    match entry:
        case kinds.HumanResponse():
            return state.asked.get(entry.question)
        case kinds.ToolResult() if since := _call_in_doubt(state, entry):
            return read_log(journal.store, journal.session, since - 1, since)[0]
        case (
            kinds.OracleResponse()
            | kinds.OracleFailure()
            | kinds.ToolResult()
            | kinds.Interrupted()
        ):
            place = entry.stack, getattr(entry, "slot", None)
            intents = state.in_flight.values()
            return next((i for i in intents if (i.stack, getattr(i, "slot", None)) == place), None)
        case kinds.AgentResult() if (stack := state.stacks.get(entry.stack)) and (
            call := stack.calls.get(entry.slot)
        ):
            if call.delegation and call.delegation.returned:
                number = call.delegation.returned[0][0].id.rpartition("#")[2]
                if number.isdigit():  # a child's stack is named after the call that began it
                    return read_log(journal.store, journal.session, int(number) - 1, int(number))[0]
    return None


def _call_in_doubt(state: State, entry: AnyEntry) -> int:
    """If `entry` is a result that came after its call was given up, return that call's number."""
    if not isinstance(entry, kinds.ToolResult):
        return 0
    call = state.stacks[entry.stack].calls.get(entry.slot)
    if call and (
        (call.phase == "doubt" and entry.seconds) or state.doubt_about(entry.stack, entry.slot)
    ):
        return call.since
    return 0


def _request(stack: Stack | None, messages: int | None) -> dict[str, Json]:
    """Describe an agent's model request, with only its last `messages` messages."""
    assert isinstance(stack, AgentStack)
    request = stack.request()
    earlier = 0 if messages is None else max(len(request.messages) - messages, 0)
    return {
        "model": stack.setup.model,
        "instructions": request.instructions,
        "tools": request.tools,
        "output": request.output,
        "earlier": earlier,
        "messages": list(request.messages[earlier:]),
    }


def _config(state: State, entry: AnyEntry, stack: Stack | None, agent: str | None) -> Json:
    setup = state.setups.get(agent or "")
    may_be_new = isinstance(entry, kinds.Config | kinds.TaskDefinition | kinds.Recall)
    if isinstance(stack, AgentStack) and stack.setup != Setup() and not may_be_new:
        setup = stack.setup  # a template gives each of an agent's stacks its own
    return setup and msgspec.structs.asdict(setup) | {"output": setup.output or None}


def _program_of(stack: Stack | None) -> ProgramStack | None:
    """Return the program that this stack works for, directly or through its callers."""
    while isinstance(stack, AgentStack | ScriptStack):
        stack = (
            owner_of(stack) if isinstance(stack, ScriptStack) else stack.caller and stack.caller[0]
        )
    return stack


def _script_of(stack: Stack | None, entry: AnyEntry) -> tuple[ScriptStack | None, int]:
    """Return the nearest script that led to `entry`, and the script's line that did so."""
    slot, line = getattr(entry, "slot", -1), getattr(entry, "line", 0)
    while isinstance(stack, AgentStack) and stack.caller:
        (stack, slot), line = stack.caller, 0
    if not isinstance(stack, ScriptStack):
        return None, 0
    return stack, stack.calls[slot].line if slot in stack.calls else line


def _failed_line(journal: Journal, entry: AnyEntry) -> int:
    """If `entry` ends a turn that failed in a script, return the script's failing line."""
    if isinstance(entry, kinds.TurnEnd | kinds.Halt) and entry.status == "failed":
        [last] = read_log(journal.store, journal.session, entry.seq - 2, entry.seq - 1)
        if isinstance(last, kinds.ScriptEnd) and last.error:
            return last.line
    return 0


def _stopped_program(state: State, entry: AnyEntry) -> ProgramStack | None:
    programs = [stack for stack in state.active.values() if isinstance(stack, ProgramStack)]
    return programs[-1] if programs and isinstance(entry, kinds.TurnEnd | kinds.Halt) else None


def _program(journal: Journal, place: ProgramStack | None, line: int) -> Json:
    state = journal.state
    start = state.turns[-1].start if state.turns else None
    if not start or not (place or start.program):
        return None
    going = [
        stack
        for stack in state.active.values()
        if isinstance(stack, ProgramStack) and (not place or stack.code is place.code)
    ]
    is_tool = bool(place and is_captured(place))
    is_own = start.program is not None and not is_tool
    return {
        "listing": str(place.code.program) if place else start.program,
        "source": "" if is_tool else start.source,
        "edited": is_own and start.edited,
        "mended": is_own and start.mendable and start != logged_start(journal, start),
        "turn": start.seq if is_own else None,
        "line": line or None,
        "next": sorted({line for stack in going if not stack.loop for line in _next(state, stack)}),
    }


def logged_start(journal: Journal, start: kinds.TurnStart) -> kinds.TurnStart:
    """A turn's start as it was written. In the state, a `Mend` replaces its program."""
    [logged] = read_log(journal.store, journal.session, start.seq - 1, start.seq)
    assert isinstance(logged, kinds.TurnStart)
    return logged


def _next(state: State, stack: ProgramStack) -> list[int]:
    """Return the lines that run next. In a script, only the lines of open calls are known."""
    for script in state.active.values():
        if isinstance(script, ScriptStack) and script.caller is stack and not script.captured:
            return [stack.position + call.line for call in script.calls.values()]
    return [abs(stack.position)]


def _text_of(entry: AnyEntry) -> Json:
    match entry:
        case kinds.TaskResult() | kinds.AgentResult():
            return entry.value
        case kinds.TaskDefinition():
            return entry.prompt
    return getattr(entry, "text", None)


def _editable(entry: AnyEntry) -> Json:
    """Return the value that a fork may replace in this entry, as text for an editor."""
    value: Json
    match entry:
        case kinds.HumanResponse():
            value = entry.text
        case kinds.OracleResponse():
            value = [{"name": c.name, "arguments": c.arguments} for c in entry.calls] or entry.text
        case kinds.ToolResult() | kinds.AgentResult():
            value = entry.value
        case _:
            return None
    if isinstance(value, str):
        return {"text": value, "as": "text"}
    return {"text": json.dumps(value, indent=2, ensure_ascii=False), "as": "json"}
