import json
import re
from pathlib import Path

import pytest
from command_line import kvist
from strict_provider.script import Call
from strict_provider.server import KEY, StrictProvider

APP = Path(__file__).parent.parent / "examples" / "research" / "app.py"


def model(heard):
    """Knows nothing of canals: each fact in a reply comes from a tool's result."""
    question, results = heard.messages[0].text, heard.results
    match heard.calls[-1].name if heard.calls else next(iter(heard.tools)):
        case "researcher" if not results:
            names = re.search(r"documents are: (.*)\.", heard.instructions)[1].split(", ")
            return [Call("researcher", {"prompt": f"{name}: {question}"}) for name in names]
        case "researcher":
            return Call("read_state", {"namespace": "findings"})
        case "read_state":
            findings = json.loads(results[-1])
            return Call("save_insight", {"insight": "\n".join(sorted(findings.values()))})
        case "read_document" if not results:
            return Call("read_document", {"name": question.split(":")[0]})
        case "read_document":
            title, *lines = results[-1].splitlines()
            value = " ".join([f"{title}:", *filter(re.compile("opened|long").search, lines)])
            key = question.split(":")[0]
            return Call("write_state", {"namespace": "findings", "key": key, "value": value})
        case "query_artifacts" if not results:
            return Call("query_artifacts", {"query": question})
        case "query_artifacts" if found := json.loads(results[-1]):
            return Call("get_artifact_content", {"artifact_id": found[0]["artifact_id"]})
        case "query_artifacts":
            return "I do not know."
        case "get_artifact_content":
            lengths = re.findall(r"(.+?):.* (\d+) kilometres", results[-1])
            return "{}, at {} km.".format(*max(lengths, key=lambda pair: int(pair[1])))
    return "Done."


@pytest.fixture
def run(folder):
    provider = StrictProvider()
    provider.script(model)
    env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": KEY}

    def run(agent, prompt, *more):
        options = ["--app", APP, "--model", "openai-chat:scripted", "--agent", agent, *more]
        ran = kvist("run", *options, prompt, env=env)
        assert (ran.status, provider.refused) == (0, []), ran.err
        return ran.out

    yield run
    provider.close()


def test_a_later_process_uses_what_the_team_found(run):
    run("lead", "When did each canal open, and how long is it?", "--id", "team")

    log = [json.loads(line) for line in kvist("log", "team", "--json").out.splitlines()]
    theirs = [e["kind"] for e in log if "researcher" in e.get("stack", "")]
    assert theirs[: theirs.index("TaskResult")].count("TaskDefinition") == 2  # both were at work

    [insight] = kvist("memory", "--json").json
    assert re.findall(r"\d+", insight["content"]) == ["1914", "82", "1869", "193"]
    assert (insight["session"], insight["agent"]) == ("team", "lead")
    assert log[insight["entry"] - 1]["tool"] == "save_insight"

    assert run("librarian", "Which canal is longer?") == "The Suez Canal, at 193 km.\n"
    assert run("librarian", "Which canal is longer?", "--memory", "other") == "I do not know.\n"
    assert kvist("replay", "team").status == 0
