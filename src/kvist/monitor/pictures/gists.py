"""Values and entries as labels of one line."""

from kvist.core import entries as e
from kvist.core.questions import show_call
from kvist.values import Json, as_json_text, as_text

_LABEL_CHARACTERS = 200


def gist(value: Json) -> str:
    """The start of a value, on one line."""
    text = as_text(value)
    line = " ".join(text[: _LABEL_CHARACTERS * 4].split())
    is_whole = len(line) <= _LABEL_CHARACTERS and len(text) <= _LABEL_CHARACTERS * 4
    return line if is_whole else line[:_LABEL_CHARACTERS] + "…"


def arguments_gist(arguments: dict[str, Json]) -> str:
    return gist(", ".join(f"{name}={as_json_text(value)}" for name, value in arguments.items()))


def reply_gist(reply: e.OracleResponse) -> str:
    return gist("→ " + ", ".join(use.name for use in reply.calls) if reply.calls else reply.text)


def request_gist(start: e.TurnStart) -> str:
    prompts = [job.prompt or job.task for job in start.jobs]
    programs = [branch.program for branch in start.branches]
    return gist(start.source or start.program or "; ".join(prompts + programs))


def entry_gist(entry: e.AnyEntry) -> str:
    match entry:
        case e.HumanResponse() | e.AskHuman() | e.Say() | e.OutsideInput():
            return gist(entry.text)
        case e.ToolResult(error=None, then=then) if then:
            return gist(then)
        case e.ToolResult() | e.AgentResult() | e.TaskResult():
            return gist(entry.value if entry.error is None else f"error: {entry.error}")
        case e.OracleResponse():
            calls = [
                show_call(u.name, u.arguments) for u in entry.calls if type(u.arguments) is dict
            ]
            return gist(", ".join(calls)) or reply_gist(entry)
        case e.OracleFailure():
            return gist(f"error: {entry.error}")
        case e.ToolCall():
            return gist(show_call(entry.tool, entry.arguments))
        case e.TurnStart():
            return request_gist(entry)
        case e.TaskDefinition():
            return gist(entry.prompt)
        case e.Assign():
            return gist(f"{entry.name} = {gist(entry.value)}")
        case e.Configure():
            return f"configure {entry.agent}"
        case e.Halt():
            return gist(entry.reason)
        case e.ScriptEnd(error=str(error)):
            return gist(f"error: {error}")
        case e.TurnEnd():
            return gist(entry.error or f"The turn's end ({entry.status})")
    return entry.kind
