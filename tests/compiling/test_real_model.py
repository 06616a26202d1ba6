"""The compiler on the embedded model, judged by what its programs call."""

import asyncio
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from models import TRAINED

from kvist import Agent, KvistError, LLMCompiler, Message, Model, Runtime, ScriptedIO, Session
from kvist.cli import main
from kvist.compiler.trained_prompt import MISSING, PLAN
from kvist.oracles.local.cache import gguf_file
from kvist.oracles.local.repeatable import RepeatableRequest, Trained
from kvist.oracles.local.sources import parse_source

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
    return Session(LLMCompiler(TRAINED), runtime)


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_adapter_is_on_only_for_the_compiler():
    """The same file, named by its path, has no adapter."""
    plain = Model(f"local:{gguf_file(parse_source(TRAINED.removeprefix('local:')))}")
    trained = Trained("def ring(bell: str)", "Request: ring the front door bell")
    request = RepeatableRequest(
        trained.instructions, [Message("user", trained.message)], max_tokens=12
    )

    def written(model, request):
        return asyncio.run(model.reply(request)).text

    untrained = written(plain, request)
    adapted = written(Model(TRAINED), replace(request, as_trained=trained))
    as_taught = PLAN, MISSING, "ring("
    assert adapted.startswith(as_taught) and not untrained.startswith(as_taught)
    assert written(Model(TRAINED), request) == untrained


def test_a_script_goes_on_from_where_the_model_nearly_wrote_something_else():
    def reply(start):
        trained = Trained("(none)", "Request: say some word", start)
        request = RepeatableRequest("", [], max_tokens=12, as_trained=trained)
        return asyncio.run(Model(TRAINED).reply(request))

    first = reply("")
    start, odds = first.extras["forks"][0]
    assert 0 < odds <= 1 and not first.text.startswith(start)
    assert reply(start).text.startswith(start)


@pytest.mark.slow
def test_a_sum_by_group_and_date_on_a_real_file(folder, capsys):
    shutil.copy(Path(__file__).parents[2] / "examples" / "expenses.csv", folder)
    request = (
        "expenses.csv has the columns date, category and amount. "
        "Add up the amounts by category for March 2026"
    )
    assert main(["run", request, "--model", TRAINED]) == 0
    totals = re.findall(r"([a-z]+)\W+([\d.]+)", capsys.readouterr().out)
    assert {name: float(total) for name, total in totals} == pytest.approx(
        {"food": 72.6, "office": 110.3, "travel": 348.8}
    )
