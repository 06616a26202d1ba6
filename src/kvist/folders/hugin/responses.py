"""What a Hugin tool returns, as the value or the directive that Kvist's engine takes."""

from dataclasses import fields

from msgspec.structs import replace

from kvist.core.directives import Ask, Delegate, Directive, Fail, Finish, Job, Wait
from kvist.core.messages import ToolUse
from kvist.errors import BadValueError, unknown
from kvist.folders.contents import Folder, HuginTool
from kvist.folders.hugin.content import storable
from kvist.folders.hugin.declarations import ToolResponse
from kvist.folders.hugin.history import LINE
from kvist.folders.hugin.interactions import (
    AgentCall,
    AskHuman,
    Interaction,
    TaskDefinition,
    TaskResult,
    Waiting,
)
from kvist.folders.hugin.stack import Session
from kvist.folders.hugin.tasks import job_of
from kvist.folders.hugin.waits import begin_wait
from kvist.folders.templating import rendered
from kvist.values import Json, as_text

ANSWERED = "hugin_answered"
_RESPONSE_KEYS = {field.name for field in fields(ToolResponse)}


def outcome_of(returned: object, tool: HuginTool, session: Session) -> Json | Directive:
    response = _as_response(returned)
    outcome = _followed(response, tool, session)
    if not session._branches:
        return outcome
    jobs = tuple(_branch_job(definition, session) for definition in session._branches)
    then = outcome.then if isinstance(outcome, Wait) else outcome
    return Delegate(jobs, listed=True, then=then if isinstance(then, ToolUse) else None)


def answered(folder: Folder, question: str, template: str | None, answer: str) -> Json:
    exchange = {"response": answer, "question": question}
    return rendered(folder.templates[template], exchange, folder) if template else exchange


def _as_response(returned: object) -> ToolResponse:
    """Hugin drops what it does not know of a dict, and refuses other values. They are content."""
    match returned:
        case ToolResponse():
            return returned
        case Interaction():
            return ToolResponse(response_interaction=returned)
        case dict() if _spells_a_response(returned):
            known = {key: value for key, value in returned.items() if key in _RESPONSE_KEYS}
            others = {key: value for key, value in returned.items() if key not in known}
            return ToolResponse(**{"content": others, **known})
    return ToolResponse(content=returned)


def _spells_a_response(returned: dict[object, object]) -> bool:
    telling = returned.keys() & (_RESPONSE_KEYS - {"content", "reason"})
    return bool(telling) or isinstance(returned.get("content"), dict)


def _followed(response: ToolResponse, tool: HuginTool, session: Session) -> Json | Directive:
    content = storable(response.content)
    if response.next_tool:
        return ToolUse(response.next_tool, storable(response.next_tool_args or {}))
    match response.response_interaction:
        case "TaskResult":
            told = content.get("finish_type") if isinstance(content, dict) else None
            return _finish(content, told == "failure" if told else response.is_error, session)
        case TaskResult(finish_type=finish_type, result=result):
            return _finish(storable(result), finish_type == "failure", session)
        case AskHuman() as ask:
            return _ask(ask, tool, session._folder)
        case AgentCall() as call:
            return Delegate((_child_job(call, session),))
        case Waiting() as waiting:
            return begin_wait(waiting, content, session)
        case None | "AskOracle" if response.is_error:
            return Fail(as_text(content))
        case None | "AskOracle" if tool.next_tool:
            return _declared_next(tool.next_tool, response, session)
        case None | "AskOracle":
            return content if response.include_in_context else {}
    raise BadValueError(
        f"Kvist does not support the response_interaction {response.response_interaction!r}; "
        'use "TaskResult", AskHuman, AgentCall or Waiting'
    )


def _finish(content: Json, failed: bool, session: Session) -> Finish:
    """In Hugin a failure does not stop a chain of tasks."""
    context = session._context
    if not failed or context._running.has_next_task(context):
        return Finish(content)
    is_plain = isinstance(content, dict) and content.keys() == {"finish_type", "result"}
    return Finish(error=as_text((is_plain and content["result"]) or content))


def _ask(ask: AskHuman, tool: HuginTool, folder: Folder) -> Ask:
    template = ask.response_template_name if tool.options.get("respond_with_text") else None
    if template and template not in folder.templates:
        raise BadValueError(unknown("template", str(template), folder.templates))
    question = str(ask.question)
    return Ask(question, then=ToolUse(ANSWERED, {"question": question, "template": template}))


def _declared_next(name: str, response: ToolResponse, session: Session) -> ToolUse:
    """Without `next_tool_args`, the next tool gets those of its parameters that the content has."""
    pairs = (listed.partition(":") for listed in session._caller.config.tools)
    shown = next((right for left, _, right in pairs if left == name and right), name)
    arguments, target = response.next_tool_args, session._folder.hugin_tools.get(name)
    if arguments is None and target and isinstance(content := response.content, dict):
        arguments = {key: content[key] for key in target.parameters if key in content}
    return ToolUse(shown, storable(arguments or {}))


def _child_job(call: AgentCall, session: Session) -> Job:
    if call.task is None:
        raise BadValueError("AgentCall needs a task")
    if call.agent_id:
        agent, history = session.get_agent(call.agent_id), session._history
        if agent is None:
            raise BadValueError(unknown("agent id", str(call.agent_id), history.names))
        job = job_of(call.task, history.names[agent.id], agent.config, session._folder)
        return _continuing(job, history.main_stacks[agent.id], session._context.entry, agent.id)
    config = session.environment.config_registry.get(getattr(call.config, "name", str(call.config)))
    return job_of(call.task, config.name, config, session._folder)


def _branch_job(definition: TaskDefinition, session: Session) -> Job:
    context, agent = session._context, session._caller
    if context.agent is None or definition.task is None:
        raise BadValueError("a branch needs a task, and an agent whose conversation it continues")
    job = job_of(definition.task, context.agent, agent.config, session._folder)
    return _continuing(job, context.stack, context._reply, agent.id, definition.branch)


def _continuing(job: Job, stack: str, at: int, agent_id: str, branch: str | None = None) -> Job:
    return replace(job, of=stack, at=at, parameters=job.parameters | {LINE: [agent_id, branch]})
