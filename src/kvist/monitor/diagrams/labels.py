"""One-line labels for values and entries."""

from kvist.core import entries as e
from kvist.core.messages import show_call
from kvist.values import Json, as_json_text, as_text

_LABEL_CHARACTERS = 200


def label(value: Json, length: int = _LABEL_CHARACTERS) -> str:
    """Return the start of a value, on one line."""
    text = as_text(value)
    line = " ".join(text[: length * 4].split())
    is_whole = len(line) <= length and len(text) <= length * 4
    return line if is_whole else line[:length] + "…"


def arguments_label(arguments: dict[str, Json]) -> str:
    return label(", ".join(f"{name}={as_json_text(value)}" for name, value in arguments.items()))


def reply_label(reply: e.OracleResponse) -> str:
    return label("→ " + ", ".join(use.name for use in reply.calls) if reply.calls else reply.text)


def entry_label(entry: e.AnyEntry) -> str:
    return label(entry_text(entry))


def entry_text(entry: e.AnyEntry) -> str:
    match entry:
        case e.Say(held=True):
            return f"held print: {entry.text}"
        case e.HumanResponse() | e.AskHuman() | e.Say() | e.OutsideInput():
            return entry.text
        case e.ToolResult(error=None, then=then) if then:
            return as_text(then)
        case e.ToolResult() | e.AgentResult() | e.TaskResult():
            return as_text(entry.value) if entry.error is None else f"error: {entry.error}"
        case e.OracleResponse():
            uses = [use for use in entry.calls if type(use.arguments) is dict]
            calls = ", ".join(show_call(use.name, use.arguments, whole=True) for use in uses)
            return calls or (reply_label(entry) if entry.calls else entry.text)
        case e.OracleFailure() | e.ScriptEnd(error=str()):
            return f"error: {entry.error}"
        case e.ToolCall():
            return show_call(entry.tool, entry.arguments)
        case e.Intercept(arguments=dict(arguments)):
            return f"changed by a hook: {show_call(entry.tool, arguments)}"
        case e.Intercept():
            return entry.refusal or ""
        case e.Hold():
            fate = "struck out" if entry.struck else "held"
            return f"{fate}: {show_call(entry.tool, entry.arguments)}"
        case e.Edit(arguments=None):
            return f"strike out change {entry.change}"
        case e.Edit(arguments=dict(arguments)):
            what = f"change {entry.change}" if entry.change else "the call"
            return f"edit {what}: {show_call('', arguments, whole=True)[1:-1]}"
        case e.Reuse():
            return f"the same as entry {entry.of}"
        case e.Eval():
            return f"eval {entry.run}: {entry.case}"
        case e.Apply():
            return "apply the plan"
        case e.Recheck():
            return "the approval lapsed in the fork" if entry.lapsed else "check the plan again"
        case e.Mend():
            return f"mended: {entry.program}" if entry.program else "no better program was found"
        case e.Look():
            return f"look: {show_call(entry.tool, entry.arguments)}"
        case e.Trial():
            return f"trial: {entry.program}"
        case e.Summary():
            return "condense the conversation"
        case e.AskOracle():
            return "model call"
        case e.Reading():
            return "the clock" if entry.what == "clock" else "a random seed"
        case e.TurnStart():
            prompts = [job.prompt or job.task for job in entry.jobs]
            programs = [branch.program for branch in entry.branches]
            request = entry.source or entry.program or "; ".join(prompts + programs)
            return f"(edited) {request}" if entry.edited else request
        case e.Queued():
            return f"queued: {entry.job.prompt}"
        case e.TaskDefinition():
            return entry.prompt
        case e.ChatHistory():
            return f"chat history: {' / '.join(m.text for m in entry.messages if m.text)}"
        case e.Assign():
            return f"{entry.name} = {as_text(entry.value)}"
        case e.ScopeChange(values=values) if values:
            return ", ".join(f"{name} = {as_text(value)}" for name, value in values.items())
        case e.Config(takes_over=True):
            return f"{entry.agent} takes over"
        case e.Configure():
            return f"configure {entry.agent}"
        case e.Halt():
            return entry.reason
        case e.TurnEnd():
            return entry.error or f"The turn's end ({entry.status})"
    return entry.kind
