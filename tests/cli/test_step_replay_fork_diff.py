import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from command_line import at_terminal, kvist, kvist_here

from kvist import Environment

CITY = "? City? -> city\n! send text={city} -> receipt\n: {city}, {receipt}"
STORE = ".kvist/kvist.db"


def rows():
    return {row["id"]: row for row in kvist_here("ls", "--json").json}


def sent():
    return Path("sent.log").read_text().split() if Path("sent.log").exists() else []


@pytest.fixture
def debug(shop):
    def run(input, *request):
        return kvist_here("run", "--step", "--id", "s", *shop, *(request or [CITY]), input=input)

    return run


@pytest.fixture
def finished(shop):
    """Entry 3 is the answer, and entry 5 the tool's result."""
    assert kvist_here("run", CITY, "--id", "s", *shop, input="Oslo\n").status == 0


def test_step_does_one_effect_and_names_the_next(debug):
    assert debug("", "! send text=a\n! send text=b\n: over").status == 3
    assert sent() == []
    first = kvist_here("step", "s")
    assert (first.status, sent()) == (3, ["a"])
    assert "ToolResult" in first.err
    assert 'Next: run send(text="b")' in first.err
    second = kvist_here("step", "s", "--json").json
    assert [entry["kind"] for entry in second["did"]] == ["ToolCall", "ToolResult"]
    assert (second["status"], second["next"]["text"]) == ("paused", "over")
    last = kvist_here("step", "s")
    assert (last.status, last.out) == (0, "over\n")
    assert kvist_here("step", "s", "--json").json["did"] == []


def test_one_pipe_gives_commands_and_answers(shop):
    ran = kvist("run", "--step", CITY, *shop, input="\ufeffSTEP\r\nOslo\r\nscope\nstate\nc\n")
    assert (ran.status, ran.out) == (0, "Oslo, sent\n")
    assert 'Next: run send(text="Oslo")' in ran.err
    assert "  city: Oslo\n(step) state\n  none" in ran.err


def test_the_debugger_shows_the_request(debug):
    ran = debug("\n", "--agent", "clerk", "Refund order 12")
    assert (ran.status, ran.out) == (0, "message 1\n")
    before = ran.err.partition("(step)")[0]
    for part in "Handle refunds.", "Refund order 12", "Pay an order back.":
        assert part in before


@pytest.mark.parametrize("tool", ["noisy", "refund"])
def test_to_stops_before_the_tool_or_its_approval(debug, tool):
    ran = debug(f"to {tool}\nq\n", "! send text=a\n! send text=b\n! noisy\n! refund order=1\n: end")
    assert (ran.status, sent()) == (3, ["a", "b"])
    assert tool in ran.err.rpartition("Next:")[2].splitlines()[0]
    assert ("noise" in ran.out) == (tool == "refund")


def test_a_wrong_command_runs_nothing(debug):
    ran = debug("to sedn\nto\njump\nhelp\nquit\nc\n", "! send text=a")
    assert (ran.status, sent()) == (3, [])
    assert "did you mean 'send'" in ran.err
    assert ran.err.count("leave the session paused") == 3
    assert (kvist_here(*ran.hint).status, sent()) == (0, ["a"])


@pytest.mark.parametrize("input", ["s\n", "to send\n", "c\n"])
def test_the_end_of_input_at_a_question_leaves_it_open(debug, input):
    assert debug(input).status == 3
    assert kvist_here("answer", "s", "Oslo").out == "Oslo, sent\n"


def test_to_ends_at_a_limit(debug):
    ran = debug("to noisy\n", "--agent", "dawdler", "Go", "--max-calls", 2)
    assert (ran.status, sent()) == (3, ["again", "again"])
    assert "--max-calls" in ran.hint


def test_the_debugger_steps_over_a_timer(debug):
    ran = debug("s\ns\ns\n", "! nap seconds=0.05\n: awake")
    assert (ran.status, ran.out) == (0, "awake\n")


def test_the_debugger_at_a_terminal(shop):
    with at_terminal("run", "--step", CITY, *shop) as screen:
        for prompt, keys in ("(step) ", "\n"), ("City? ", "Oslo\n"), ("(step) ", "c\n"):
            screen.expect(prompt)
            screen.type(keys)
        assert screen.finish() == 0
    assert "Oslo, sent" in screen.text


def test_replay_sees_a_changed_prompt_and_writes_nothing(shop):
    kvist_here("run", "--agent", "clerk", "Hello", "--id", "s", *shop)
    before = rows()
    Path("other.py").write_text(Path("shop.py").read_text().replace("Handle ref", "Refuse ref"))
    ran = kvist_here("replay", "s", "--app", "other.py")
    assert ran.status == 1
    assert "Refuse refunds." in ran.out
    found = kvist_here("replay", "s", "--app", "other.py", "--json").json["difference"]
    assert found["stack"] == "clerk"
    assert kvist_here("replay", "s", "--json").json == {"session": "s", "difference": None}
    assert rows() == before


def test_replay_runs_no_tool(finished):
    assert (kvist_here("replay", "s").status, sent()) == (0, ["Oslo"])


def test_replay_needs_an_app_if_none_is_remembered():
    with Environment(store="own.db") as env:
        env.session("s").turn(": hello")
    ran = kvist_here("replay", "s", "--store", "own.db")
    assert ran.status == 2
    assert "--app" in ran.hint
    assert kvist_here("replay", "s", "--store", "own.db", "--app", "builtin").status == 0


def test_fork_resume_and_diff(finished):
    forked = kvist_here("fork", "s", "--at", 3, "--replace", "Bergen")
    new = forked.out.strip()
    assert (forked.status, sent()) == (0, ["Oslo"])
    row = rows()[new]
    assert (row["status"], row["parent"], row["inherited"], row["turns"]) == ("paused", "s", 2, 1)
    assert kvist_here(*forked.hint).out == "Bergen, sent\n"
    ran = kvist_here("diff", "s", new)
    assert ran.status == 0
    assert "part at entry 3" in ran.out
    assert 'output  "Bergen, sent"' in ran.out
    compared = kvist_here("diff", "s", new, "--json").json
    assert [change["kind"] for change in compared["changes"]] == [
        "HumanResponse",
        "ToolCall",
        "Say",
    ]


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [("--replace", "", ""), ("--replace-json", "null", "null"), ("--replace-json", "[1]", "[1]")],
)
def test_an_empty_replacement_counts(finished, option, value, said):
    forked = kvist_here("fork", "s", "--at", 5, option, value, "--id", "f", "--json")
    assert forked.json == {"session": "f", "parent": "s", "at": 5}
    assert kvist_here("resume", "f").out == f"Oslo, {said}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--at", 0],
        ["--at", 10**30],
        ["--at", 1, "--replace", "x"],
        ["--at", 5, "--replace-json", "{"],
        ["--at", 5, "--replace-json", "1", "--replace", "x"],
        ["--at", 5, "--id", "s"],
        ["--at", 5, "--id", ""],
    ],
)
def test_a_wrong_fork_makes_nothing(finished, arguments):
    assert kvist_here("fork", "s", *arguments).status == 2
    assert list(rows()) == ["s"]


def test_fork_and_diff_load_no_app(finished, shop):
    Path("shop.py").write_text("open('loaded', 'w')")
    assert kvist_here("fork", "s", "--at", 7, "--id", "f", *shop).status == 0
    assert "do not differ" in kvist_here("diff", "s", "f", *shop).out
    assert not Path("loaded").exists()


def test_ls_survives_a_damaged_fork(finished):
    kvist_here("fork", "s", "--at", 4, "--id", "f")
    with closing(sqlite3.connect(STORE)) as db, db:
        db.execute("UPDATE entries SET body = '{}' WHERE body LIKE '%AskHuman%'")
    assert rows()["f"]["status"] == "damaged"
    assert "entry 2" in kvist_here("ls").out


@pytest.mark.parametrize("rest", [["step"], ["replay"], ["fork", "--at", 1], ["diff", "s"]])
def test_an_unknown_session_is_named(finished, rest):
    ran = kvist_here(*rest, "nowhere")
    assert ran.status == 2
    assert "unknown session 'nowhere'" in ran.err
