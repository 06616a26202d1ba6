"""The conversations that a session's agents have had, and how a new turn goes on with one."""

from kvist.core.directives import Job
from kvist.core.state import AgentStack, State
from kvist.errors import KvistError, unknown


def conversations_of(state: State) -> list[AgentStack]:
    """The latest first, but those that the last turn began with come before any that they woke.

    One that has become an agent's main conversation is listed only as that.
    """
    moved = {job.of: job.at for turn in state.turns for job in turn.start.jobs if _moves(job)}
    roots = state.turns[-1].roots if state.turns else {}
    stacks = [one for one in _spoken(state).values() if _last(one) > moved.get(one.id, 0)]
    return sorted(stacks, key=lambda stack: (stack.id not in roots, -_last(stack)))


def follow_up(state: State, conversation: str, agent: str, prompt: str) -> Job:
    """The job that makes a conversation the agent's main one, and adds a prompt to it."""
    stack = state.stacks.get(conversation)
    if not (isinstance(stack, AgentStack) and stack.branch_points):
        raise KvistError(unknown("conversation", conversation, _spoken(state)))
    earlier = stack.last_job or Job(agent)
    if stack.id == agent and not (earlier.setting or earlier.parameters):
        return Job(agent, prompt, main=True)
    return Job(agent, prompt, main=True, of=stack.id, at=state.length)  # it keeps the task's tools


def _spoken(state: State) -> dict[str, AgentStack]:
    stacks = state.stacks.items()
    return {
        id: stack for id, stack in stacks if isinstance(stack, AgentStack) and stack.branch_points
    }


def _last(stack: AgentStack) -> int:
    return stack.branch_points[-1].seq


def _moves(job: Job) -> bool:
    return job.main and job.of not in ("", job.agent)
