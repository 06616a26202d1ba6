"""The compiler on the embedded model, judged by what its programs call."""

import asyncio

import pytest
from models import CAPABLE

from kvist import Agent, KvistError, Message, Model, Runtime, ScriptedIO, Session
from kvist.engine.compiling.guessing.grammars import grammar
from kvist.engine.compiling.llm import LLMCompiler
from kvist.oracles.local.repeatable import RepeatableRequest

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]


def session_with(answers, written):
    def read_file(path: str) -> str:
        """Read a text file."""
        return f"<{path}>"

    def write_file(path: str, text: str) -> None:
        """Write text to a file."""
        written[path] = text

    assistant = Agent("assistant", "Writes and summarises text.", runtime=lambda text: f"[{text}]")
    runtime = Runtime([assistant], [read_file, write_file], ScriptedIO(answers))
    return Session(LLMCompiler(CAPABLE), runtime)


def test_a_request_in_steps():
    written = {}
    result = session_with(["a.md"], written).turn(
        "Ask me which file to read, have the assistant summarise it, "
        "show me the summary and save it to summary.txt"
    )
    assert result.status == "done"
    assert written == {"summary.txt": result.output}
    assert "summar" in result.output.lower()
    assert "<a.md>" in result.output


def test_a_loose_request():
    assert "<todo.txt>" in session_with([], {}).turn("what does todo.txt say?").output


def test_what_the_tools_cannot_do_is_refused():
    with pytest.raises(KvistError, match="Tools: read_file, write_file"):
        session_with([], {}).turn("Play some jazz")


def test_the_embedded_model_keeps_to_a_grammar():
    def written(first_of, may_ask):
        asked = [Message("user", "Repeat this exactly: name = input()")]
        rules = grammar(first_of, asks_first=False, may_ask=may_ask)
        request = RepeatableRequest("", asked, max_tokens=12, grammar=rules)
        return asyncio.run(Model(CAPABLE).reply(request)).text

    assert "input" in written([], may_ask=True)
    assert "input" not in written([], may_ask=False)
    assert " = tides(" in written(["tides"], may_ask=False)
