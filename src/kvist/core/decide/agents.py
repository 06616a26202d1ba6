"""The decider for agents: consult the model, run what it calls, and go on until it answers."""

from kvist.core.catalog import Catalog
from kvist.core.context import Setup
from kvist.core.decide.calls import decide_call, loop_limit
from kvist.core.directives import Finish, Job
from kvist.core.entries import (
    AnyEntry,
    AskOracle,
    Config,
    Correction,
    Halt,
    OracleFailure,
    Recall,
    TaskDefinition,
    TaskResult,
)
from kvist.core.retries import back_off
from kvist.core.state import AgentStack, ScriptStack, State
from kvist.errors import BadValueError

MAX_CORRECTIONS = 3


def decide_agent(state: State, stack: AgentStack, catalog: Catalog) -> AnyEntry | None:
    if stack.job and _lacks_learnings(state, stack.job, catalog):
        return Recall(stack=stack.id)
    if not stack.working_on:
        return _define_task(state, stack, catalog)
    if stack.asking:
        return None
    if stack.calls:
        for slot, call in stack.calls.items():
            if entry := decide_call(state, stack, slot, call, catalog):
                return entry
        return None
    if stack.finish:
        return _conclude(stack, stack.working_on, stack.finish, catalog)
    if _lacks_learnings(state, stack.working_on, catalog):
        return Recall(stack=stack.id)
    return _consult(state, stack, catalog.setup(state, stack.working_on))


def _lacks_learnings(state: State, job: Job, catalog: Catalog) -> bool:
    return "learnings" not in job.parameters and catalog.wants_learnings(state, job)


def _define_task(state: State, stack: AgentStack, catalog: Catalog) -> TaskDefinition | Halt:
    if halt := loop_limit(state, stack, stack.tasks, f"the chain of tasks of {stack.agent}"):
        return halt
    job = stack.job or Job(stack.agent, stack.inbox[0])
    # A turn's only job has already given the turn its budget.
    sets_budget = not stack.tasks and list(state.turns[-1].roots) != [stack.id]
    return TaskDefinition(
        stack=stack.id,
        agent=job.agent,
        prompt=catalog.prompt(state, job),
        task=job.task,
        budget=catalog.budget(job.agent) if sets_budget else None,
    )


def _conclude(
    stack: AgentStack, job: Job, finish: Finish, catalog: Catalog
) -> TaskResult | Correction:
    if finish.error is not None:
        return TaskResult(stack=stack.id, error=finish.error)
    try:
        value = catalog.output(stack.agent, finish.answer)
    except BadValueError as error:
        if stack.corrections < MAX_CORRECTIONS and stack.setup.model:
            text = f"That answer does not fit: {error}. Answer again, with only the JSON."
            return Correction(stack=stack.id, text=text)
        return TaskResult(stack=stack.id, error=f"the answer does not fit its type: {error}")
    try:
        return TaskResult(stack=stack.id, value=value, then=catalog.sequel(job, value))
    except BadValueError as error:
        return TaskResult(stack=stack.id, error=f"the result cannot be passed on: {error}")


def _consult(state: State, stack: AgentStack, setup: Setup) -> AnyEntry:
    logged = state.setups.get(stack.agent)
    if setup != logged:
        return _difference(stack, logged or Setup(), setup)

    same_model = (setup.model, setup.window) == (stack.setup.model, stack.setup.window)
    conversation = stack.conversation
    skip, clip = conversation.fit(stack.room if same_model else setup.room())
    delay: float | None = 0
    if failure := stack.failure:
        if failure.cause == "outage":
            delay = back_off(stack.failures, failure.retry_after)
        elif failure.cause != "overflow" or (
            setup == stack.setup and not conversation.shrinks(skip, clip)
        ):
            delay = None
        if delay is None:
            return _give_up(stack, failure)

    for meter in stack.meters:
        if reason := meter.exhausted() if setup.model else meter.out_of_time():
            return Halt(stack=stack.id, status="limit", reason=reason)
    return AskOracle(stack=stack.id, skip=skip, clip=clip, delay=delay or 0)


def _give_up(stack: AgentStack, failure: OracleFailure) -> TaskResult | Halt:
    """Halting loses nothing, so a task fails only where someone is there to deal with that."""
    if not stack.setup.model or (failure.cause in ("fault", "overflow") and _is_handled(stack)):
        return TaskResult(stack=stack.id, error=failure.error)
    return Halt(stack=stack.id, status="failed", reason=failure.error)


def _is_handled(stack: AgentStack) -> bool:
    if not stack.caller:
        return False
    caller, _ = stack.caller
    if isinstance(caller, ScriptStack):
        return caller.captured or "except" in caller.code
    return isinstance(caller, AgentStack) or bool(
        getattr(caller.node.instruction, "error_target", None)
    )


def _difference(stack: AgentStack, old: Setup, new: Setup) -> Config:
    fields = {name: getattr(new, name) for name in Setup.__struct_fields__}
    changed = {name: value for name, value in fields.items() if value != getattr(old, name)}
    return Config(stack=stack.id, agent=stack.agent, **changed)
