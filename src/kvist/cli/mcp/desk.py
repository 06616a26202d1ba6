"""Runs each call in a session, and decides what a caller may do with one that waits."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from kvist.cli.mcp.offers import RESUME, offers_of
from kvist.cli.outcome import answer_command
from kvist.cli.terminal import moment
from kvist.cli.workspace import Workspace
from kvist.core.entries import AnyEntry, Say
from kvist.core.messages import ToolSpec
from kvist.core.questions import Question, prompt_of
from kvist.core.state import State
from kvist.errors import KvistError, unknown
from kvist.history.results import Result
from kvist.language.schema import fit_arguments
from kvist.sessions.steering import answering
from kvist.values import Json, as_text, to_json

_RESUME_SPEC = ToolSpec(
    RESUME,
    "Go on with a run that waits, or fetch its result once a person has answered it.",
    {
        "type": "object",
        "properties": {
            "session": {"type": "string", "description": "The session id that the run gave."},
            "question": {"type": "string", "description": "The id of the question to answer."},
            "answer": {"type": "string", "description": "The answer to that question."},
        },
        "required": ["session"],
    },
)


@dataclass(frozen=True)
class Report:
    """Where a run stands: as `text` for a model, and as `data` for a program."""

    text: str
    data: dict[str, Json] | None = None
    is_error: bool = False


class Desk:
    def __init__(self, workspace: Workspace, *, allow_approval: bool) -> None:
        self.offers = offers_of(workspace)
        self.store_name = workspace.stored.name
        self._workspace, self._allow_approval = workspace, allow_approval
        workspace.env._origin["served"] = "mcp"

    @property
    def specs(self) -> list[ToolSpec]:
        offered = [ToolSpec(name, o.description, o.parameters) for name, o in self.offers.items()]
        return [*offered, _RESUME_SPEC]

    async def call(self, tool: str, arguments: dict[str, Json]) -> Report:
        """Raises `KvistError` for a call that starts nothing."""
        if tool == RESUME:
            return await self._resume(**fit_arguments(arguments, _RESUME_SPEC.parameters))
        if tool not in self.offers:
            raise KvistError(unknown("tool", tool, [*self.offers, RESUME]))
        workspace = self._open(None)
        return self._report(workspace, await self.offers[tool].start(workspace.session, arguments))

    async def _resume(
        self, session: str, question: str | None = None, answer: str | None = None
    ) -> Report:
        record, ours = self._workspace.stored.store.find(session), self._workspace.env._origin
        # The store may hold other people's sessions, which are not the caller's to read or run.
        if not record or any(record.origin.get(k) != ours[k] for k in ("served", "app", "folder")):
            raise KvistError(f"this server has started no session {session[:200]!r}")
        workspace = self._open(session)
        if (question is None) != (answer is None):
            raise KvistError("give both question and answer, or neither")
        if question is not None and answer is not None:
            # In one transaction, so that a question that opens meanwhile cannot slip through.
            workspace.session._steer(lambda state: self._answering(state, question, answer))
        return self._report(workspace, await workspace.session.aresume())

    def _answering(self, state: State, question: str, answer: str) -> list[AnyEntry]:
        if question in state.asked and not self._may_answer(state.question(question)):
            raise KvistError(f"only a person may answer question {question}, with `kvist answer`")
        return answering(state, question, answer)

    def _may_answer(self, question: Question) -> bool:
        return question.kind == "ask" or self._allow_approval

    def _open(self, id: str | None) -> Workspace:
        return dataclasses.replace(self._workspace, session=self._workspace.env.session(id))

    def _report(self, workspace: Workspace, result: Result) -> Report:
        session = workspace.session
        said = [
            entry.text for entry in session.log if isinstance(entry, Say) and not entry.captured
        ]
        lines = said or ([] if result.output is None else [as_text(to_json(result.output))])
        steps = [] if result.status == "done" else list(self._next_steps(workspace, result))
        data = {"session": session.id, **to_json(result), "said": said, "next": steps}
        is_error = result.status in ("failed", "cancelled")
        return Report("\n".join([*lines, *steps]), data, is_error)

    def _next_steps(self, workspace: Workspace, result: Result) -> Iterator[str]:
        reason = f": {result.error}" if result.error else ""
        yield f"Session {workspace.session.id} has the status {result.status}{reason}"
        for question in result.questions:
            yield f"Question {question.id}: {prompt_of(question)}"
            if self._may_answer(question):
                yield f"Answer it with {RESUME}."
            else:
                command = answer_command(workspace, question)
                yield f"Only a person may answer it. To agree or decide, they run: {command}"
        if result.status == "limit":
            yield f"A person can raise the limit with the options of: {workspace.command('resume')}"
        if result.wake_at is not None:
            yield f"A timer runs out at {moment(result.wake_at)}."
        if workspace.state.open_turn:
            yield f"To go on, call {RESUME} with this session. A new call would start over."
