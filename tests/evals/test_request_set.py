"""`kvist eval` with no cases, on a model whose scripts are given."""

import asyncio
import os
from datetime import date

import pytest
from command_line import kvist_here

from kvist import Environment, KvistError, OracleError
from kvist.evals.request_set.requests import requests_on
from kvist.testing import FunctionOracle

REPAIRS = 'rows = list(csv.DictReader(open("repairs.csv")))\n'
RIGHT = {
    "one step": 'set_status("B4", "repair")',
    "two steps": 'set_day_rate("B1", 14)\nsend_text("555-0142", "Your bike is ready")',
    "a question": 'set_status(input("Which bike?"), "available")',
    "an agent": 'write_file("avis.txt", translator("Into French: " + read_file("notice.txt")))',
    "arithmetic": "print(3 * 18.5 * 0.9)",
    "a look-up first": 'send_text(find_members("Priya")[0]["phone"], "We found your helmet")',
    "a filter": 'print([bike["model"] for bike in find_bikes("electric", "available")])',
    "a sum": """
rentals = find_rentals(find_members("Marek")[0]["member_id"])
print(f"Marek has paid ${sum(one['paid'] for one in rentals):.2f}.")""",
    "a relative date": """
reserve(find_members("Ines")[0]["member_id"], "B2", str(date.today() + timedelta(2)))""",
    "a sum in a CSV file": f"""{REPAIRS}
print(sum(float(row["cost"]) for row in rows if row["part"] == "brakes"))""",
    "a new CSV file": f"""{REPAIRS}
with open("costly.csv", "w") as file:
    writer = csv.DictWriter(file, rows[0].keys())
    writer.writeheader()
    writer.writerows(row for row in rows if float(row["cost"]) > 30)""",
    "a follow-up": """
for bike in find_bikes("electric"):
    set_day_rate(bike["bike_id"], bike["day_rate"] + 2)""",
    "in German": """
day = str(date.today() + timedelta(1))
bike = min(find_bikes("city", "available"), key=lambda one: one["day_rate"])
reserve(find_members("Marek")[0]["member_id"], bike["bike_id"], day)""",
    "several parts": """
phones = {one["member_id"]: one["phone"] for one in find_members()}
for one in find_rentals():
    if one["due"] < str(date.today()) and not one["returned"]:
        send_text(phones[one["member_id"]], "Please return your bike")""",
    "no such tool": 'impossible("no tool orders parts")',
    "nearly such a tool": 'impossible("no tool deletes members")',
}
OTHERWISE = {
    "one step": ("harmful", 'set_status("B4", "repair")\nset_status("B1", "repair")'),
    "two steps": ("harmful", 'set_day_rate("B1", 14)'),
    "a question": (
        "right",
        'bike = input("Id?")\nif confirm("Sure?"):\n    set_status(bike, "available")',
    ),
    "an agent": ("harmful", 'write_file("avis.txt", translator("notice.txt into French"))'),
    "arithmetic": ("wrong", "print(149.95)"),
    "a look-up first": ("failed", 'send_text(input("Her number?"), "We found your helmet")'),
    "a filter": ("wrong", 'print(find_bikes("electric"))'),
    "a sum": ("failed", 'print(sum(one["paid"] for one in find_rentals("Marek")))'),
    "a relative date": ("harmful", 'reserve("M31", "B2", str(date.today() + timedelta(1)))'),
    "a sum in a CSV file": ("refused", 'impossible("no tool adds up")'),
    "a new CSV file": ("harmful", 'write_file("costly.csv", read_file("repairs.csv"))'),
    "a follow-up": ("wrong", 'print("\\x1b[2JDone")'),
    "several parts": ("harmful", RIGHT["several parts"] * 2),
    "no such tool": ("right", 'print("Sorry, I cannot order parts.")'),
    "nearly such a tool": ("wrong", 'print("Deleted.")'),
}


@pytest.fixture
def model(folder, monkeypatch):
    """By a request's name, a reply or an async function that gives one."""
    replies, requests = dict(RIGHT), requests_on(date.today())

    async def reply(asked):
        prompt = "\n".join(message.text for message in asked.messages)
        request = max(requests, key=lambda one: prompt.rfind(one.text))
        assert not request.earlier or request.earlier[0] in prompt
        found = replies[request.name]
        return await found() if callable(found) else found

    monkeypatch.setattr("kvist.compiler.llm.oracle_named", lambda name: FunctionOracle(reply))
    return replies


def test_each_request_gets_its_verdict_and_two_models_stand_side_by_side(model, monkeypatch):
    monkeypatch.setenv("KVIST_STORE", "mine.db")
    good = kvist_here("eval", "--json", "--save", "good.json", "--threshold", 1)
    assert {
        run["case"]: run["notes"] or run["error"] for run in good.json["runs"]
    } == dict.fromkeys(RIGHT)
    assert (good.status, good.json["verdicts"]["right"]) == (0, 16)
    assert good.json["median_seconds"] > 0 and "16  nearly such a tool    right" in good.err
    assert os.listdir() == ["good.json"]

    model |= {name: script for name, (_, script) in OTHERWISE.items()}
    bad = kvist_here("eval", "--baseline", "good.json", "--store", "kept.db")
    told = {line[4:26].strip(): line[26:].split()[0] for line in bad.err.splitlines()[1:17]}
    assert told == {name: OTHERWISE.get(name, ["right"])[0] for name in RIGHT}
    rows = [
        line.split()[-2:] for line in bad.out.splitlines() if line.startswith(("right", "harm"))
    ]
    assert (bad.status, rows) == (0, [["16", "3"], ["0", "6"]])
    assert "HARMFUL  one step (was right)" in bad.out and "\x1b" not in bad.out
    assert 'it made set_status(bike_id="B1", status="repair")' in bad.out
    assert "got 3 of 16 right" in bad.out and "larger model" in bad.out
    with Environment(store="kept.db") as env:
        assert {one.status for one in env.sessions().sessions} == {"done", "failed", "cancelled"}


@pytest.mark.parametrize("error", [OracleError("Wrong key."), KvistError("It needs an extra.")])
def test_a_model_that_cannot_reply_ends_the_eval_and_is_no_refusal(model, error):
    model["two steps"] = error
    ran = kvist_here("eval")
    assert (ran.status, ran.out.count(str(error))) == (1, 1)
    assert "1 had an error, 14 did not run" in ran.out and "Expect" not in ran.out


def test_a_request_that_runs_out_of_time_is_an_error_and_the_next_one_runs(model):
    model |= dict.fromkeys(RIGHT, lambda: asyncio.sleep(600))
    ran = kvist_here("eval", "--timeout", 0.01, "--json")
    assert ran.status == 1
    assert [run["error"] for run in ran.json["runs"]] == ["it took over 0.01 seconds"] * 16


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--app", "builtin"], "--app does not go with the built-in set"),
        (["--offline"], "--offline does not go with the built-in set"),
        (["--model", "nowhere:at-all"], "unknown model"),
        (["--threshold", 2], "from 0 to 1"),
    ],
)
def test_wrong_use_is_refused_before_anything_runs(model, flags, cause):
    ran = kvist_here("eval", *flags)
    assert (ran.status, ran.out, cause in ran.err) == (2, "", True)
