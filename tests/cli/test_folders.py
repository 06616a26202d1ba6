import asyncio
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import kvist, kvist_here, mcp_client
from strict_provider.script import Call
from strict_provider.server import KEY, StrictProvider

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def app():
    assert kvist_here("new", "app").status == 0
    return Path("app")


def append(path, text):
    """Gives the number of the first new line."""
    before = path.read_text()
    path.write_text(before + text)
    return before.count("\n") + 1


def test_a_new_app_does_what_it_says_to_run_next(folder, monkeypatch):
    ran = kvist_here("new", "my shop")
    cd, check, count, _, test = map(shlex.split, re.findall(r"^  (.*)", ran.err, re.MULTILINE))
    assert (ran.status, cd, test) == (0, ["cd", "my shop"], ["pytest"])
    assert all(Path(file).is_file() for file in ran.out.splitlines())

    monkeypatch.chdir(cd[1])
    checked = kvist_here(*check[1:])
    assert (checked.out, checked.err) == ("ok: . (1 agent, 1 task, 1 tool, 1 program)\n", "")
    assert kvist_here(*count[1:], input="Rope\n").out == "In stock: 3\n"
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # a new user has none of ours
    pytest_command = [sys.executable, "-m", "pytest", "-W", "error"]
    tested = subprocess.run(pytest_command, capture_output=True, text=True)
    assert (tested.returncode, "1 passed" in tested.stdout) == (0, True), tested.stdout


@pytest.mark.parametrize("own", ["app/README.md", "app/tools/shelves.py", "app/tools", "app"])
def test_new_overwrites_nothing_and_leaves_no_half_of_an_app(folder, own):
    Path(own).parent.mkdir(parents=True, exist_ok=True)
    Path(own).write_text("mine")
    before = set(folder.rglob("*"))
    ran = kvist_here("new", "app")
    assert (ran.status, len(ran.err.splitlines())) == (2, 1)
    assert (set(folder.rglob("*")), Path(own).read_text()) == (before, "mine")


def test_a_session_finds_its_folder_again_from_elsewhere(app, folder, monkeypatch):
    Path("ask.kv").write_text("ask Which? -> item\ntool stock item={item} -> n\nsay {n}")
    assert kvist_here("run", "ask.kv", "--app", app, "--id", "s").status == 3
    monkeypatch.chdir(app / "tools")
    store = ["--store", folder / ".kvist" / "kvist.db"]
    assert kvist_here("answer", "s", "lantern", *store).out == "12\n"

    monkeypatch.chdir(folder)
    app.rename("moved")
    assert f"{folder / app}: no such folder" in kvist_here("replay", "s").err
    assert kvist_here("replay", "s", "--app", "moved").status == 0


@pytest.mark.parametrize("name", ["ap", "./ap", "my-app"])
def test_a_mistyped_folder_is_named(name):
    ran = kvist_here("check", "--app", name)
    assert (ran.status, ran.err.startswith(f"error: {name}: no such folder")) == (2, True)


def test_what_a_load_warns_of_fails_the_check(app):
    config = app / "configs" / "clerk.yaml"
    config.write_text(config.read_text().replace("[stock]", "[stock, stokc]"))
    ran = kvist_here("run", ": hi", "--app", app, "--json")
    [warning] = [line for line in ran.err.splitlines() if "stokc" in line]
    assert warning.startswith("warning: ") and "clerk.yaml:4" in warning
    assert (ran.status, ran.json["said"], "Warning" in ran.err) == (0, ["hi"], False)

    checked = kvist_here("check", app, "--json")
    assert (checked.status, [p["tolerated"] for p in checked.json["problems"]]) == (2, [True])


@pytest.mark.parametrize("words", [["app"], ["--app", "app/"]])
def test_check_reports_every_fault_with_its_file_and_line(app, words):
    places = {
        ("clerk.yaml", append(app / "configs" / "clerk.yaml", "modle: local\n")),
        ("offer.yaml", append(app / "tasks" / "offer.yaml", "next_task: ofer\n")),
        ("shelves.py", append(app / "tools" / "shelves.py", "1 / 0\n")),
    }
    ran = kvist_here("check", *words, "--json")
    assert ran.status == 2
    assert {(Path(p["file"]).name, p["line"]) for p in ran.json["problems"]} >= places
    assert all(f"{file}:{line}" in ran.err for file, line in places)


def test_check_goes_on_to_the_programs(app):
    (app / "programs" / "bad.kv").write_text("call clerc Hello")
    ran = kvist_here("check", app)
    assert (ran.status, "did you mean 'clerk'" in ran.err) == (2, True)


@pytest.mark.parametrize("model", ["haiku-latest", "gpt-4o"])
def test_check_needs_no_key(app, model):
    append(app / "configs" / "clerk.yaml", f"llm_model: {model}\n")
    assert kvist_here("check", app, "--json").json == {"ok": True}


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("plan_execute", "4 agents, 1 task,"),
        ("writer_critic", "2 agents, 3 tasks,"),
        ("approval", "1 agent, 1 task,"),
    ],
)
def test_the_examples_pass_the_check(name, counts):
    ran = kvist_here("check", EXAMPLES / name)
    assert (ran.status, ran.err) == (0, "")
    assert counts in ran.out


@pytest.fixture
def provider(monkeypatch):
    provider = StrictProvider()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    yield provider
    provider.close()
    assert provider.refused == []


def run_example(name, task, *more):
    options = ["--app", EXAMPLES / name, "--model", "openai-chat:scripted", "--id", "s"]
    return kvist_here("run", *options, "--task", task, *more)


def test_the_plan_is_made_then_executed_then_reported(provider):
    offered = []

    def model(heard):
        offered.append(list(heard.tools))
        if "save_plan" in heard.tools:
            return Call("save_plan", {"steps": ["3 * 12", "it - 5"]})
        made = re.findall(r"makes (\d+)", heard.results[-1])
        if "do_step" not in heard.tools:
            return f"{made[0]} are whole."
        a, operation, b = heard.results[-1].split()[-3:]
        a = made[0] if a == "it" else a
        return Call("do_step", {"a": int(a), "operation": operation, "b": int(b)})

    provider.script(model)
    ran = run_example("plan_execute", "solve")
    assert (ran.status, ran.out) == (0, "31 are whole.\n"), ran.err
    assert offered == [["save_plan"], ["do_step"], ["do_step"], []]
    assert kvist_here("replay", "s").status == 0


def test_the_writer_revises_after_the_critic(provider):
    def model(heard):
        role = re.match(r"You are a (\w+)", heard.instructions)[1]
        return f"{role}({heard.messages[-1].text.splitlines()[-1]})"

    provider.script(model)
    ran = run_example("writer_critic", "write", "--set", "topic=tides")
    assert ran.out == "writer(critic(writer(Write one paragraph about tides.)))\n", ran.err
    assert kvist_here("replay", "s").status == 0


def test_the_approval_is_answered_by_another_process(provider):
    def model(heard):
        last = heard.messages[-1].text
        if wanted := re.match(r"We need (.*), for (\d+) euros", last):
            return Call("request_approval", {"item": wanted[1], "euros": int(wanted[2])})
        return Call("finish", {"finish_type": "success", "result": last, "reason": "answered"})

    provider.script(model)
    asked = run_example("approval", "purchase", "--set", "item=a desk", "--set", "euros=300")
    assert asked.status == 3, asked.err
    assert "May we buy a desk for 300 euros?" in asked.err

    answered = kvist("answer", "s", "Yes, if it is {{ oak }}", "--json")
    assert answered.json["status"] == "done"
    output = json.dumps(answered.json["output"])
    assert "The manager was asked: May we buy a desk for 300 euros?" in output
    assert "The manager answered: Yes, if it is {{ oak }}" in output
    assert kvist_here("replay", "s").status == 0


def test_mcp_hides_the_states_of_a_machine_and_lets_the_caller_pair_a_task(provider):
    shutil.copytree(EXAMPLES / "plan_execute", "app")
    Path("app/tasks/unpaired.yaml").write_text("name: unpaired\nprompt: Who are you?")
    provider.script(lambda heard: heard.instructions)

    async def main():
        async with mcp_client("--app", "app", "--model", "openai-chat:scripted") as server:
            tools = {tool.name: tool.input_schema for tool in (await server.list_tools()).tools}
            return tools, await server.call_tool("unpaired", {"agent": "reporter"})

    tools, result = asyncio.run(main())
    agents = {"solver", "planner", "executor", "reporter"}
    assert set(tools) == {*agents, "solve", "unpaired", "kvist_resume"}
    assert set(tools["unpaired"]["properties"]["agent"]["enum"]) == agents
    assert list(tools["solve"]["properties"]) == ["problem"]
    assert result.content[0].text.startswith("The plan has been carried out.")
