"""Going back to an agent's conversation as it stood at an earlier entry."""

from bisect import bisect_right

from msgspec.structs import astuple, replace

from kvist.core.context import Conversation
from kvist.core.directives import Job
from kvist.core.state import AgentStack, Mark, Outcome, State

_BRANCHED = Outcome("No result: the conversation branched here, and this is one of the branches.")


def mark(stack: AgentStack, seq: int) -> None:
    """A list of messages is only ever appended to, so its length is a snapshot of it."""
    messages, calls = stack.conversation.messages, tuple(stack.calls.values())
    job = stack.working_on or (stack.marks[-1].job if stack.marks else None)
    stack.marks.append(Mark(seq, messages, len(messages), calls, job, tuple(stack.inbox)))


def rewind(state: State, stack: AgentStack, job: Job) -> None:
    """Start `stack` on a branch: with what `job.of` had seen by entry `job.at`, and no more."""
    source = state.agent_stack(job.of)
    conversation = Conversation(call_ids=set(source.conversation.call_ids))
    if position := bisect_right(source.marks, job.at, key=lambda mark: mark.seq):
        _, messages, length, calls, then_working_on, inbox = astuple(source.marks[position - 1])
        for message in messages[:length]:
            conversation.add(message)
        if calls:
            known = [call.phase == "settled" and call.since <= job.at for call in calls]
            pairs = zip(calls, known, strict=True)
            conversation.add_results([call.outcome if has else _BRANCHED for call, has in pairs])
        if then_working_on:  # instructions may be a template of the task's parameters
            parameters = then_working_on.parameters | job.parameters
            under = then_working_on.setting if then_working_on.agent == job.agent else ""
            stack.job = replace(job, parameters=parameters, under=under)
        stack.inbox[:0] = inbox
    stack.conversation = conversation
