"""A run as it happens at the command line: what is said and asked, and what is being waited for."""

from kvist.cli.terminal import Terminal
from kvist.core.entries import (
    AnyEntry,
    AskOracle,
    Interrupted,
    OracleFailure,
    OracleResponse,
    TaskDefinition,
    ToolCall,
    ToolResult,
)
from kvist.core.state import AgentStack, State

_DETAIL_LENGTH = 400


class Narrator:
    """The session's IO and its watcher.

    The reply of `speaker`, the agent that the person addressed, streams to the screen. Those of
    other agents pass by on the spinner's line, since the program decides what is said.
    """

    def __init__(
        self, terminal: Terminal, state: State, speaker: str | None, may_ask: bool
    ) -> None:
        self.said: list[str] = []
        self.streamed = ""  # the speaker's latest reply
        self.has_begun = False
        self._terminal, self._may_ask = terminal, may_ask
        self._speaker = speaker if terminal.has_screen else None
        self._mid_reply = False
        self._agents = {id: s.agent for id, s in state.active.items() if isinstance(s, AgentStack)}
        self._work: dict[tuple[str, int | None], str] = {}

    def say(self, text: str) -> None:
        if self._terminal.json:
            self.said.append(text)
        self._terminal.out(text)

    def ask(self, prompt: str) -> str:
        if not self._may_ask:
            raise EOFError
        return self._terminal.read_line(f"{prompt.rstrip()} ")

    def on_text(self, agent: str, text: str) -> None:
        if agent != self._speaker:
            spinner = self._terminal.spinner
            spinner.detail = (spinner.detail + text)[-_DETAIL_LENGTH:]
            return
        self.streamed = self.streamed + text if self._mid_reply else text
        self._mid_reply = True
        self._terminal.out(text, end="")

    def on_entry(self, entry: AnyEntry) -> None:
        self.has_begun = True
        match entry:
            case TaskDefinition():
                self._agents[entry.stack] = entry.agent
            case AskOracle():
                agent = self._agents.get(entry.stack, "the model")
                self._work[entry.stack, None] = f"Asking {agent}{' again' if entry.delay else ''}"
            case ToolCall():
                self._work[entry.stack, entry.slot] = f"Running {entry.tool}"
            case OracleResponse() | OracleFailure():
                self._work.pop((entry.stack, None), None)
                self.end_reply()
            case ToolResult() | Interrupted():
                self._work.pop((entry.stack, entry.slot), None)
        label = next(iter(self._work.values()), "Running")
        more = f", and {len(self._work) - 1} more" if len(self._work) > 1 else ""
        if label + more != self._terminal.spinner.label:
            self._terminal.spinner.show(label + more)

    def end_reply(self) -> None:
        if self._mid_reply and not self.streamed.endswith("\n"):
            self._terminal.out()
        self._mid_reply = False
