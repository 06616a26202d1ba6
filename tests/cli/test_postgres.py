"""Every command on Postgres, however the store is named, and never a word of the password."""

import asyncio
import os
from pathlib import Path

import pytest
from command_line import kvist_here, mcp_client
from monitoring import monitor_started
from services import PASSWORD

from kvist import Environment

APP = """
from kvist import Environment
env = Environment(tools=["save_insight"], programs={"quiz": "? Name?"}, store=%r)
"""
QUIZ = "? Name? -> name\n: Hi {name}\n: Bye"


@pytest.fixture(params=["option", "variable", "app"])
def way(request, postgres_url, monkeypatch):
    """The options that choose the store."""
    Path("app.py").write_text(APP % (postgres_url if request.param == "app" else None))
    if request.param == "variable":
        monkeypatch.setenv("KVIST_STORE", postgres_url)
    yield ["--app", "app.py", *(["--store", postgres_url] if request.param == "option" else [])]
    assert not Path(".kvist").exists()


def run(*arguments, status=0, **options):
    ran = kvist_here(*arguments, **options)
    assert ran.status == status, ran.err
    assert PASSWORD not in ran.out + ran.err
    return ran


def pasted(ran):
    return [os.path.expandvars(word).replace("ANSWER", "Ada") for word in ran.hint]


def test_every_command(way, postgres, postgres_url):
    # The commands that only read a log never load an app.
    plain = [] if "KVIST_STORE" in os.environ else ["--store", postgres_url]
    run("run", QUIZ, "--id", "s", *way, status=3)
    run("answer", "s", "Ada", "--no-resume", *way)
    assert "Hi Ada" in run("step", "s", *way, status=3).out
    assert run("resume", "s", *way).out == "Bye\n"
    run("replay", "s", *way)
    assert "chatted" in run("chat", "--id", "c", *way, input=": chatted\n").out
    assert "Name?" in run("log", "s", *plain).out
    run("fork", "s", "--at", 2, "--id", "f", *plain)
    assert run("cancel", "f", "--json", *way).json["status"] == "cancelled"
    assert "Ada" in run("diff", "s", "f", *plain).out
    Path("s.jsonl").write_text(run("export", "s", *plain).out)
    run("rm", "s", *plain)
    assert "unknown session 's' in postgresql://kvist@" in run("log", "s", *plain, status=2).err
    run("import", "s.jsonl", *plain)
    assert len(run("ls", "--json", *plain).json) == 3
    kept = "SELECT origin, summary, body FROM kvist.sessions JOIN kvist.entries ON session = number"
    assert PASSWORD not in repr(postgres.run(postgres_url, kept))


def test_suggested_commands_lead_back(way, monkeypatch):
    waiting = run("run", QUIZ, "--id", "s", *way, status=3)
    if "--store" in way:
        assert "PGPASSWORD" in run(*pasted(waiting), status=2).err
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert run(*pasted(run("run", ": next", "--id", "s", *way, status=2))).err == "Cancelled s.\n"
    assert run(*pasted(run("run", QUIZ, *way, status=3))).out == "Hi Ada\nBye\n"


def test_a_suggestion_names_the_variable_that_holds_the_url(postgres_url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    waiting = run("run", QUIZ, "--store", postgres_url, status=3)
    assert '--store "$DATABASE_URL"' in waiting.err
    assert run(*pasted(waiting)).out == "Hi Ada\nBye\n"


def test_the_monitor(way, postgres_url):
    with monitor_started(*way) as monitor:
        run("run", QUIZ, "--id", "s", *way, status=3)
        monitor.post("sessions", id="m", program=": hello")
        for path, status in ("sessions", 200), ("sessions/s", 200), ("sessions/none", 404):
            answer = monitor.send("GET", f"/api/{path}")
            assert (answer.status, PASSWORD in answer.text) == (status, False)
    with Environment(store=postgres_url) as env:
        assert env.store.find("m")


def test_the_mcp_server(way, postgres_url):
    async def call():
        async with mcp_client(*way) as server:
            return repr(await server.call_tool("quiz", {}))

    said = asyncio.run(call())
    assert ("Name?" in said, PASSWORD in said) == (True, False)
    assert len(run("ls", "--json", "--store", postgres_url).json) == 1


def test_memory(way):
    run("run", "! save_insight insight='Owls hunt at night'", *way)
    assert "Owls" in run("memory", *way).out
    assert "Owls" in run("memory", "search", "owls", *way).out
    run("memory", "show", "none", *way, status=2)


def test_bash_is_given_no_variable_that_holds_a_password(monkeypatch):
    hidden = [f"postgresql://me:a{mark}b@db/kvist" for mark in ("", *"@/%# ")]
    hidden += ["postgresql://db/kvist?password=b", "host=db password=b", "postgresql:/me:b@db"]
    hidden += ["postgresql//me:b@db", "redis://:b@cache"]
    kept = ["postgresql://me@db:5432/kvist", "http://web:80/@scope", "/a:/b:/node@20/bin"]
    for number, value in enumerate(hidden + kept):
        monkeypatch.setenv(f"PLACE_{number}", value)
    session = Environment(tools=["bash"]).session(io=None)
    command = "env | grep ^PLACE_ | cut -d= -f2-"
    [approval] = session.turn(f'tool bash command="{command}" -> ran\nsay {{ran.output}}').questions
    session.answer(approval.id, "yes")
    shown = session.resume().output
    assert sorted(shown.splitlines()) == sorted(kept)


@pytest.mark.parametrize("command", ["ls", "log"])
def test_a_url_in_the_wrong_place_is_not_echoed_with_its_password(folder, command):
    ran = kvist_here(command, f"postgresql://kvist:{PASSWORD}@127.0.0.1:1/kvist")
    assert (ran.status, PASSWORD in ran.err, "kvist:***@" in ran.err) == (2, False, True)
