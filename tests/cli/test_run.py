import codecs
import os
from pathlib import Path

import pytest
from command_line import kvist, kvist_here

from kvist.engine.driver import DriverOptions
from kvist.testing import ScriptedOracle

ESCAPE = "\x1b]0;title\x07\x1b[2J[bold]x[/]"


@pytest.fixture
def model(monkeypatch):
    """The oracle behind the name `local:scripted`."""
    oracle = ScriptedOracle([])
    monkeypatch.setattr(
        "kvist.oracles.local.oracle.LocalOracle",
        lambda name: oracle if name == "scripted" else None,
    )
    return oracle


def test_what_is_said_goes_to_stdout_and_the_rest_to_stderr():
    ran = kvist_here("run", "? City? -> city\n: You picked {city}", input="Oslo\n")
    assert (ran.status, ran.out) == (0, "You picked Oslo\n")
    assert " 1  ask City? -> city\n 2  say You picked {city}\n" in ran.err
    assert "City? Oslo\n" in ran.err


def test_a_fresh_store_lists_as_empty_and_then_works(folder):
    store = ["--store", folder / "not" / "yet" / "runs.db"]
    assert kvist_here("ls", "--json", *store).json == []
    assert not (folder / "not").exists()
    assert kvist_here("run", ": hello", "--id", "one", *store).out == "hello\n"
    [row] = kvist_here("ls", "--json", *store).json
    assert (row["id"], row["status"], row["title"]) == ("one", "done", ": hello")


def test_plain_language_is_compiled_by_the_named_model(model):
    model.replies.append('city = input("City?")\nprint(city)')
    ran = kvist_here(
        "run", "Ask for a city and say it", "--model", "local:scripted", input="Oslo\n"
    )
    assert (ran.status, ran.out) == (0, "Oslo\n")
    assert kvist_here("ls", "--json").json[0]["title"] == "Ask for a city and say it"


def test_a_request_that_the_tools_cannot_do_is_refused(model):
    model.replies.extend(['impossible("no tool sends mail")'] * 5)
    ran = kvist_here("run", "Mail the report", "--model", "local:scripted")
    assert ran.status == 2
    assert "no tool sends mail" in ran.err
    assert kvist_here("ls", "--json").json == []


@pytest.mark.parametrize("way", ["option", "variable"])
def test_a_session_remembers_its_model(model, monkeypatch, way):
    model.replies.append("a reply")
    program = "? Go? -> go\n@ assistant {go} -> reply\n: {reply}"
    with monkeypatch.context() as first:
        if way == "variable":
            first.setenv("KVIST_MODEL", "local:scripted")
        kvist_here(
            "run", program, "--id", "s", *(["--model", "local:scripted"] * (way == "option"))
        )
    assert kvist_here("answer", "s", "yes").out == "a reply\n"


def test_the_preview_shows_all_that_the_program_can_reach(shop):
    ran = kvist_here("run", "! send text=hi\n@ clerk hello", *shop)
    assert "Tools   send, refund (asks first)\nAgents  clerk (scripted)\n" in ran.err
    ran = kvist_here("run", "! write_file path=out.txt text=hi", "--yes")
    assert "Files   out.txt" in ran.err
    assert ran.status == 3
    assert not os.path.exists("out.txt")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_and_answers_read_as_people_save_them(encoding):
    Path("My Program.KV").write_bytes("ask Név? -> n\r\n\r\nsay <{n}>\r\n".encode(encoding))
    assert kvist("run", "My Program.KV", input="Åsa\r\n".encode(encoding)).out == "<Åsa>\n"


def test_set_is_json_if_it_parses_and_turns_share_a_scope():
    variables = ["--set", 'order={"total": 4}', "--set", "note=a=b"]
    assert kvist_here("run", ": {order.total} {note}", "--id", "s", *variables).out == "4 a=b\n"
    assert kvist_here("run", ": {note}", "--id", "s").out == "a=b\n"
    assert kvist_here("ls", "--json").json[0]["turns"] == 2


def test_set_keeps_a_number_as_text_if_json_would_respell_it():
    assert kvist_here("run", ": {version}", "--set", "version=1.10").out == "1.10\n"


def test_a_word_runs_the_apps_program(shop):
    assert kvist_here("run", "greet", *shop).out == "Hello from the app\n"


def test_an_agent_continues_its_conversation(shop):
    assert kvist_here("run", "--agent", "clerk", "hi", "--id", "s", *shop).out == "message 1\n"
    assert kvist_here("run", "--agent", "clerk", "more", "--id", "s").out == "message 3\n"


def test_json_is_alone_on_stdout(shop):
    ran = kvist_here("run", "! noisy -> x\n: {x}\n? Next?", "--json", "--id", "s", *shop)
    assert ran.status == 3
    assert (ran.json["session"], ran.json["status"], ran.json["said"]) == (
        "s",
        "waiting",
        ["quiet"],
    )
    assert ran.json["questions"][0]["text"] == "Next?"
    [problem] = kvist_here("run", ": {nobody}", "--json").json["problems"]
    assert (problem["line"], problem["column"]) == (1, 3)


def test_a_failed_run_exits_1():
    ran = kvist_here("run", "! read_file path=gone.txt")
    assert ran.status == 1
    assert "gone.txt" in ran.err.splitlines()[-1]


@pytest.mark.parametrize("limit", [["--max-calls", 2], ["--max-tokens", 20], ["--max-dollars", 1]])
def test_the_hint_at_a_limit_leads_to_the_end(shop, limit):
    ran = kvist_here("run", "--agent", "dawdler", "go", *limit, *shop)
    assert (ran.status, ran.hint[2]) == (3, limit[0])
    assert kvist_here(*ran.hint).out == "finished\n"
    assert Path("sent.log").read_text() == "again\n" * 3


def test_a_timer_is_slept_through_unless_there_is_no_input(shop, monkeypatch):
    monkeypatch.setattr(
        "kvist.sessions.handle.DriverOptions", lambda: DriverOptions(longest_timer=-60)
    )
    ran = kvist_here("run", "! nap seconds=0.5\n: awake", *shop)
    assert (ran.status, ran.out) == (0, "awake\n")
    ran = kvist_here("run", "! nap seconds=3600\n: awake", "--no-input", *shop)
    assert (ran.status, ran.out, ran.hint[0]) == (3, "", "resume")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "  "], "the request is empty"),
        (["run", "gone.kv"], "gone.kv: no such file"),
        (["run", "shop.py"], "goes after --app"),
        (["run", "! read_fil path=a"], "did you mean 'read_file'"),
        (["run", ": a\nif 1 is 1"], "line 2, column 1: this 'if' has no 'end'"),
        (["run", ": a", "--store", "shop.py"], "not a Kvist store"),
        (["ls", "--store", "shop.py"], "not a Kvist store"),
        (["run", ": a", "--set", "novalue"], "NAME=VALUE"),
        (["run", ": a", "--id", ""], "id"),
        (["run", ": a", "--model", "locl"], "did you mean 'local'"),
        (["run", ": a", "--max-calls", "-1"], "--max-calls"),
        (["run", ": a", "--max-seconds", "nan"], "--max-seconds"),
        (["run", "--agent", "asistant", "hi"], "did you mean 'assistant'"),
        (["run", "--agent", "assistant", ""], "the prompt is empty"),
        (["chat", "--agent", "nobody"], "unknown agent"),
        (["resume", "nope"], "unknown session 'nope'"),
        (["answer", "nope", "yes"], "unknown session 'nope'"),
        (["answer", "nope", "-5"], "after --"),
        (["cancel", "nope"], "unknown session 'nope'"),
        (["log", "nope"], "unknown session 'nope'"),
    ],
)
def test_bad_input_exits_2_and_runs_nothing(arguments, message):
    ran = kvist_here(*arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert kvist_here("ls", "--json").json == []


def test_a_problem_is_shown_with_its_file_line_and_caret():
    Path("bad.kv").write_bytes(codecs.BOM_UTF8 + "# note\n\tsay 你好 {nmae}\n".encode())
    heading, line, caret = kvist_here("run", "bad.kv", "--set", "name=x").err.splitlines()
    assert heading.startswith("error: bad.kv, line 2, column 9:")
    assert line == "    2 |  say 你好 {nmae}"
    assert caret == "      |           ^"


def test_escape_codes_never_come_out():
    runs = [
        kvist_here("run", f": {{x}} {ESCAPE}\n? {{x}}", "--set", f"x={ESCAPE}", "--id", "[red]"),
        kvist_here("ls"),
        kvist_here("log", "[red]"),
        kvist_here("log", "[red]", "--at", 4),
        kvist_here("answer", "[red]", "a", ESCAPE),
        kvist_here("log", ESCAPE),
        kvist_here("run", f"{ESCAPE}.kv"),
        kvist_here("run", f": {ESCAPE} {{unbound}}"),
        kvist_here("run", ": a", "--app", f"{ESCAPE}.py"),
    ]
    for ran in runs:
        assert "[bold]x[/]" in ran.out + ran.err
        assert not {"\x1b", "\x07"} & set(ran.out + ran.err)


def test_chat_keeps_its_scope_through_bad_and_failed_turns(model):
    model.replies.append("print(city)")
    lines = "? City? -> city\nOslo\n\n: {ctiy}\n! read_file path=gone.txt\nSay it\nexit\n: never\n"
    ran = kvist_here("chat", "--model", "local:scripted", input=lines)
    assert (ran.status, ran.out) == (0, "Oslo\n")
    assert "did you mean" in ran.err
    assert "failed" in ran.err


def test_chat_with_an_agent(shop):
    ran = kvist_here("chat", "--agent", "clerk", *shop, input="one\ntwo\n")
    assert ran.out == "message 1\nmessage 3\n"


def test_chat_leaves_a_question_open_and_comes_back_to_it():
    assert kvist_here("chat", "--id", "s", input="? City? -> city\n").status == 3
    assert kvist_here("chat", "--id", "s", input="Oslo\n: {city}\n").out == "Oslo\n"


def test_tasks_start_alone_or_together(folder):
    (folder / "jobs.py").write_text(
        "from kvist import *\n"
        "env = Environment([Agent('echo'), Agent('loud', runtime=str.upper)], tasks=[\n"
        "    Task('greet', 'hi {name}', {'name': str}), Task('count', 'to {n}', {'n': int})])\n"
    )
    run = ["run", "--app", "jobs.py", "--set", "name=7"]
    assert kvist_here(*run, "--task", "greet", "--agent", "loud").out == "HI 7\n"
    both = kvist_here(*run, "--set", "n=3", "--task", "greet:echo", "--task", "count:loud")
    assert both.out == "hi 7\nTO 3\n"
    for wrong, complaint in [("count:echo", "unknown parameter 'name'"), ("greet", "no agent")]:
        ran = kvist_here(*run, "--task", wrong)
        assert (ran.status, complaint in ran.err) == (2, True)
