"""A small model is second-guessed, and a larger one is taken at its word."""

from contextlib import nullcontext

import pytest
from compiling.small_model import SmallModel

from kvist import Agent, KvistError, LLMCompiler, Reply, Runtime, Session, tool
from kvist.testing import ScriptedOracle


def tenant(name: str) -> dict:
    """A tenant, with the fields flat, rent and phone."""


def meter(flat: str) -> int:
    """The latest reading."""


def send_sms(phone: str, text: str) -> str:
    """Send a text message."""


def wipe(disk: str) -> str:
    """For a fresh start."""


@tool(approve=True)
def shell(command: str) -> dict:
    """Runs it, and gives exit_code and output."""


def compiled(oracle, request):
    runtime = Runtime([Agent("poet", "Writes verse.")], [tenant, meter, send_sms, wipe, shell])
    return [
        line.strip()
        for line in str(Session(LLMCompiler(oracle), runtime).compile(request)).split("\n")
    ]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", True),
        ("local:HuggingFaceTB/SmolLM2-360M-Instruct", True),
        ("ollama:llama3.2:1b", True),
        ("local:/models/mine.gguf", True),
        ("local:unsloth/Qwen3-4B-Instruct-2507-GGUF/Qwen3-4B-Instruct-2507-Q4_K_M.gguf", False),
        ("openai-chat:Qwen3-30B-A3B", False),
        ("anthropic:claude-haiku-4-5", False),
        ("local", False),
    ],
)
def test_a_model_is_small_by_its_name(model, expected):
    oracle = ScriptedOracle(["print('Two fish are in a tank.')", "impossible('no')"])
    oracle.name = model
    with pytest.raises(KvistError, match="cannot be done") if expected else nullcontext():
        compiled(oracle, "How deep is the Baltic?")


@pytest.mark.parametrize(
    ("asked", "script"),
    [
        ("Text 555-0100 that we are closed until further notice", "send_sms('555-0100', 'Closed')"),
        ("Tell me a joke", "print('Two fish are in a tank.')"),
        ("Wipe the main disk after the backup of Monday", "wipe('sda')"),
    ],
)
def test_a_larger_model_is_taken_at_its_word(asked, script):
    assert compiled(ScriptedOracle([script]), asked)


def test_a_larger_model_still_hears_of_an_answer_that_it_drops():
    oracle = ScriptedOracle(["who = input('Who?')\nprint('Hi')", "print('Hi', input('Who?'))"])
    compiled(oracle, "Greet whoever is there")
    assert "who must be used" in oracle.requests[1].messages[-1].text


def test_the_reply_tells_which_model_plain_local_is():
    reply = Reply("print('Two fish are in a tank.')", model="local:tiny-1B")
    with pytest.raises(KvistError, match="only prints"):
        compiled(ScriptedOracle([reply] * 3), "How deep is the Baltic?")


@pytest.mark.parametrize(
    ("asked", "guess"),
    [
        ("Text Bo that the lift works", "to = '555-0100'\nsend_sms(to, 'Bo, the lift works')"),
        ("Text Bo that the lift works", "send_sms('Bo', 'The lift works')"),
        ("Ask me who. Over 900, say dear", "name = input()\nif name > 900:\n  print('dear')"),
    ],
)
def test_a_guessed_value_must_be_looked_up(asked, guess):
    oracle = SmallModel([guess, "impossible('no')"])
    with pytest.raises(KvistError):
        compiled(oracle, asked)
    assert "must first call tenant" in oracle.requests[1].messages[-1].text


@pytest.mark.parametrize(
    ("asked", "script", "listing"),
    [
        (
            "Show the meter of the tenant Bo",
            "t = tenant('Bo')\nprint(meter(t))",
            "tool tenant name=Bo -> t; tool meter flat={t.flat} -> meter_result; "
            "say {meter_result}",
        ),
        (
            "Show the meter of flat b2",
            "t = tenant('b2')\nspare = 'x'\nm = meter('b2')\nprint(m)",
            "tool meter flat=b2 -> m; say {m}",
        ),
        (
            "In the shell, run make, and if it fails run it again",
            "r = shell('make')\nif r:\n  r = shell('make')\nprint(r)",
            "tool shell command=make -> r; if {r} is not empty; "
            "tool shell command=make -> r; end; say {r.as_python}",
        ),
    ],
    ids=["a record for its field", "dead ends", "a repeat on purpose"],
)
def test_repairs(asked, script, listing):
    assert compiled(SmallModel([script]), asked) == listing.split("; ")


@pytest.mark.parametrize(
    ("asked", "script", "finding"),
    [
        ("Wipe sda if I agree", "wipe('sda')\nif input() == 'yes':\n  print('ok')", "for a yes"),
        ("Wipe sda if I agree", "if input() == 'yes':\n  print('ok')\nwipe('sda')", "for a yes"),
        ("Wipe sda if I agree", "if input() == 'sda':\n  wipe('sda')", "for a yes"),
        ("Wipe sda until it is clean", "while True:\n  wipe('sda')", "way to end"),
        ("Defrost the freezer", "print(poet('Defrost the freezer'))", "can 'Defrost the freezer'"),
    ],
)
def test_a_wrong_program_is_refused(asked, script, finding):
    with pytest.raises(KvistError, match=finding):
        compiled(SmallModel([script] * 3), asked)


def test_a_question_that_is_not_asked_for_stands_only_if_no_script_is_better():
    asked, asking = "Show the meter reading", "print(meter(input('Which flat?')))"
    oracle = SmallModel([asking] * 3)
    assert compiled(oracle, asked)[0].startswith("ask Which flat?")
    assert len(oracle.requests) > 1
    better = SmallModel([asking, "print(meter('b2'))"])
    assert compiled(better, f"{asked} of b2")[0].startswith("tool meter flat=b2")


def test_a_waived_question_is_not_demanded():
    assert compiled(SmallModel(["wipe('sda')"]), "Wipe sda, no need to check with me")


def test_declining_in_a_branch_is_a_slip_and_no_refusal():
    slip = "if meter('b2') > 9:\n  print('high')\nelse:\n  impossible('low')"
    assert compiled(ScriptedOracle([slip, "print(meter('b2'))"]), "Is the meter of b2 high?")


@pytest.mark.parametrize(
    "context", [{"tools": ["f"]}, {"tools": {"f": None}}, {"agents": {"a": 1}}]
)
def test_a_context_of_the_wrong_shape_is_refused(context):
    with pytest.raises(KvistError, match="context does not fit"):
        LLMCompiler(ScriptedOracle([])).compile("Say hi", context)
