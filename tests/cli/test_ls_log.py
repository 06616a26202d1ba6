import json
from pathlib import Path

from command_line import kvist_here


def entries(id):
    return [json.loads(line) for line in kvist_here("log", id, "--json").out.splitlines()]


def test_ls_and_log_load_no_app(shop):
    kvist_here("run", "? City?", "--id", "s", *shop)
    Path("shop.py").write_text("open('loaded', 'w')")
    heading, row = kvist_here("ls", *shop).out.splitlines()
    assert heading.split() == [
        "ID",
        "STATUS",
        "UPDATED",
        "TURNS",
        "CALLS",
        "TOKENS",
        "COST",
        "REQUEST",
    ]
    assert row.split()[:2] == ["s", "waiting"]
    assert 'q2 form="ask" text="City?"' in kvist_here("log", "s", *shop).out
    assert [(entry["seq"], entry["kind"]) for entry in entries("s")] == [
        (1, "TurnStart"),
        (2, "AskHuman"),
    ]
    assert not Path("loaded").exists()


def test_at_shows_the_scope_and_questions_of_that_moment():
    kvist_here("run", "= n 1\n? Go?\n= n 2", "--id", "s", input="yes\n")
    moment = kvist_here("log", "s", "--at", 3, "--json").json
    assert moment["scope"] == {"n": 1}
    assert [question["text"] for question in moment["questions"]] == ["Go?"]
    for outside in (0, 99):
        assert kvist_here("log", "s", "--at", outside).status == 2


def test_at_shows_the_request_that_the_model_got(shop):
    for prompt in ("one", "two\nlines", "three"):
        kvist_here("run", "--agent", "clerk", prompt, "--id", "s", *shop)
    second = [entry["seq"] for entry in entries("s") if entry["kind"] == "AskOracle"][1]
    request = kvist_here("log", "s", "--at", second, "--json").json["request"]
    assert request["instructions"] == "Handle refunds."
    assert [message["text"] for message in request["messages"]] == [
        "one",
        "message 1",
        "two\nlines",
    ]
    assert [tool["name"] for tool in request["tools"]] == ["refund"]
    assert "text: |\n        two\n        lines\n" in kvist_here("log", "s", "--at", second).out


def test_a_misspelt_id_gets_the_nearest():
    kvist_here("run", ": hi", "--id", "ticket-7")
    assert "did you mean 'ticket-7'?" in kvist_here("log", "tiket-7").err


def test_help_and_version():
    assert kvist_here("--version").out.startswith("kvist 0.")
    for command in ("run", "chat", "compile", "check", "ls", "log", "answer", "resume", "cancel"):
        assert f"\n  {command} " in kvist_here("--help").out
        assert "--store" in kvist_here(command, "--help").out
