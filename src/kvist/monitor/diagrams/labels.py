"""One-line labels for values and entries."""

from kvist.core import entries as e
from kvist.core.questions import show_call
from kvist.values import Json, as_json_text, as_text

_LABEL_CHARACTERS = 200


def label(value: Json) -> str:
    """Return the start of a value, on one line."""
    text = as_text(value)
    line = " ".join(text[: _LABEL_CHARACTERS * 4].split())
    is_whole = len(line) <= _LABEL_CHARACTERS and len(text) <= _LABEL_CHARACTERS * 4
    return line if is_whole else line[:_LABEL_CHARACTERS] + "…"


def arguments_label(arguments: dict[str, Json]) -> str:
    return label(", ".join(f"{name}={as_json_text(value)}" for name, value in arguments.items()))


def reply_label(reply: e.OracleResponse) -> str:
    return label("→ " + ", ".join(use.name for use in reply.calls) if reply.calls else reply.text)


def request_label(start: e.TurnStart) -> str:
    prompts = [job.prompt or job.task for job in start.jobs]
    programs = [branch.program for branch in start.branches]
    return label(start.source or start.program or "; ".join(prompts + programs))


def entry_label(entry: e.AnyEntry) -> str:
    match entry:
        case e.HumanResponse() | e.AskHuman() | e.Say() | e.OutsideInput():
            return label(entry.text)
        case e.ToolResult(error=None, then=then) if then:
            return label(then)
        case e.ToolResult() | e.AgentResult() | e.TaskResult():
            return label(entry.value if entry.error is None else f"error: {entry.error}")
        case e.OracleResponse():
            calls = [
                show_call(u.name, u.arguments) for u in entry.calls if type(u.arguments) is dict
            ]
            return label(", ".join(calls)) or reply_label(entry)
        case e.OracleFailure():
            return label(f"error: {entry.error}")
        case e.ToolCall():
            return label(show_call(entry.tool, entry.arguments))
        case e.TurnStart():
            return request_label(entry)
        case e.TaskDefinition():
            return label(entry.prompt)
        case e.Assign():
            return label(f"{entry.name} = {label(entry.value)}")
        case e.Configure():
            return f"configure {entry.agent}"
        case e.Halt():
            return label(entry.reason)
        case e.ScriptEnd(error=str(error)):
            return label(f"error: {error}")
        case e.TurnEnd():
            return label(entry.error or f"The turn's end ({entry.status})")
    return entry.kind
