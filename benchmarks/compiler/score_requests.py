"""Score plain-language requests by what is done about them, by a compiled program or by an agent.

CASES is a Python file such as held_out.py, with TOOLS, AGENTS, EVENTS and CASES. A trial passes if
the turn ends well, its events come in order, and there is no further question or call. A case is
right if all of its trials pass, or if it has none and is refused.

`compiled` compiles once and runs that program in every trial. `agent` runs a tool-calling agent in
every trial of the multi-step cases. `reference` runs the file's own programs, to test the file.
Without --way, this only prints the tables.
"""

import argparse
import re
import runpy
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from metered import Metered
from results import DEFAULT_MODEL, Row, append_row, finished, print_table, read_rows

from kvist import Agent, Budget, KvistError, LLMCompiler, OracleError, Result, Runtime, Session

AGENT_BUDGET = Budget(calls=8)
AGENT_INSTRUCTIONS = (
    "Do what the user asks, step by step, with the tools. Use ask_user for anything that you need "
    "from the user. When all is done, tell the user the results, quoting them exactly."
)

Trial = Sequence[Any]


def actions(events: Sequence[str]) -> list[str]:
    """Questions and calls, whether events or the patterns for them."""
    return [event for event in events if not event.startswith("say ")]


def fits(events: list[str], expected: Sequence[str], forbidden: str | None = None) -> bool:
    flags = re.IGNORECASE | re.DOTALL
    if forbidden and any(re.match(forbidden, event, flags) for event in events):
        return False
    awaited = list(expected)
    for event in events:
        if awaited and re.match(awaited[0], event, flags):
            del awaited[0]
    return not awaited and len(actions(events)) == len(actions(expected))


def is_multi_step(trials: list[Trial]) -> bool:
    return any(len(actions(trial[1])) >= 2 for trial in trials)


class Person:
    """Gives a trial's answers, and then no more."""

    def __init__(self, answers: Sequence[str], events: list[str]) -> None:
        self.answers, self.events = iter(answers), events

    def say(self, text: str) -> None:
        self.events.append(f"say {text}")

    def ask(self, prompt: str) -> str:
        self.events.append(f"ask {prompt}")
        for answer in self.answers:
            return answer
        raise EOFError


class Suite:
    def __init__(self, path: Path) -> None:
        names = runpy.run_path(str(path))
        if missing := {"TOOLS", "AGENTS", "EVENTS", "CASES"} - names.keys():
            raise KvistError(f"{path} lacks {', '.join(sorted(missing))}")
        self.tools, self.helpers, self.events = names["TOOLS"], names["AGENTS"], names["EVENTS"]
        self.cases: dict[str, list[Trial]] = dict(names["CASES"])
        self.references: dict[str, str] = names.get("REFERENCES", {})

    def runtime(self, person: Person | None = None) -> Runtime:
        agents = [Agent(helper.__name__, helper.__doc__, helper) for helper in self.helpers]
        return Runtime(agents, self.tools, person)

    def judge(self, request: str, run: Callable[[Person], Result]) -> Row:
        trials = []
        for answers, expected, *forbidden in self.cases[request]:
            self.events.clear()
            result = run(Person(answers, self.events))
            done, events = result.status == "done", list(self.events)
            trials.append(
                {
                    "passed": done and fits(events, expected, *forbidden),
                    "actions_right": done and fits(actions(events), actions(expected)),
                    "status": result.status,
                    "error": result.error,
                    "events": events,
                }
            )
        right = trials and all(trial["passed"] for trial in trials)
        return {"verdict": "right" if right else "wrong", "trials": trials}

    def refusal(self, request: str, reason: str) -> Row:
        verdict = "refused" if self.cases[request] else "right"
        return {"verdict": verdict, "trials": [], "error": reason}


def run_compiled(suite: Suite, request: str, model: Metered) -> Row:
    try:
        program = Session(LLMCompiler(model), suite.runtime()).compile(request)
    except OracleError:  # a model that is out of order has refused nothing
        raise
    except KvistError as error:
        return suite.refusal(request, str(error))
    row = suite.judge(request, lambda person: suite.runtime(person).run(program))
    return {**row, "program": str(program)}


def run_agent(suite: Suite, request: str, model: Metered) -> Row:
    tools = [*suite.tools, *suite.helpers, "ask_user"]
    agent = Agent("assistant", AGENT_INSTRUCTIONS, model=model, tools=tools)

    def run(person: Person) -> Result:
        session = Session(runtime=Runtime([agent], io=person))
        result = session.call(agent.name, request, budget=AGENT_BUDGET)
        if result.status == "done":
            person.say(result.output)
        return result

    row = suite.judge(request, run)
    if model.failure:
        raise model.failure
    return row


def run_reference(suite: Suite, request: str, model: Metered) -> Row:
    if (program := suite.references.get(request)) is None:
        return suite.refusal(request, "it has no reference program")
    return suite.judge(request, lambda person: suite.runtime(person).run(program))


WAYS = {"compiled": run_compiled, "agent": run_agent, "reference": run_reference}


def run_case(suite: Suite, request: str, way: str, model: Metered) -> Row:
    model.replies.clear()
    start = time.perf_counter()
    row = WAYS[way](suite, request, model)
    return {**row, "seconds": time.perf_counter() - start, **model.spent()}


def totals(rows: list[Row], suite: Suite) -> list[object]:
    verdicts = Counter(row["verdict"] for row in rows)
    impossible = [row["verdict"] for row in rows if not suite.cases[row["id"]]]
    return [
        len(rows),
        *(verdicts[verdict] for verdict in ("right", "wrong", "refused")),
        f"{impossible.count('right')} of {len(impossible)}",
        f"{statistics.median(row['seconds'] for row in rows):.1f}",
    ]


def costs(way: str, rows: list[Row], suite: Suite) -> list[object]:
    def once(key: str) -> float:
        runs = (len(row["trials"]) if way == "agent" else 1 for row in rows)
        return statistics.mean(float(row[key]) / n for row, n in zip(rows, runs, strict=True))

    return [
        way,
        len(rows),
        sum(row["verdict"] == "right" for row in rows),
        sum(bool(row["trials"]) and all(t["actions_right"] for t in row["trials"]) for row in rows),
        sum(len(suite.cases[row["id"]]) for row in rows),
        sum(row["model_calls"] for row in rows),
        f"{sum(row['seconds'] for row in rows):.0f}",
        f"{once('model_calls'):.1f}",
        f"{once('seconds'):.1f}",
    ]


def report(rows: list[Row], suite: Suite) -> None:
    ways = {
        way: {row["id"]: row for row in rows if row["way"] == way and row["id"] in suite.cases}
        for way in WAYS
    }
    print_table(
        ["Way", "Cases", "Right", "Wrong", "Refused", "Impossible ones refused", "Median s"],
        [[way, *totals(list(own.values()), suite)] for way, own in ways.items() if own],
    )
    if both := ways["compiled"].keys() & ways["agent"].keys():
        header = ["Way", "Multi-step cases", "Right", "Right but for what is said", "Trials"]
        print_table(
            [*header, "Model calls", "Seconds", "Calls for one run", "Seconds for one run"],
            [costs(way, [ways[way][id] for id in both], suite) for way in ("compiled", "agent")],
        )
        print("Totals count one compile a case, and one run of the agent a trial.")
        print("One run is the mean over cases of a whole compile, or of the agent's mean trial.")
        print("An agent speaks only at the end, so it cannot pass a trial that needs more.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--way", choices=WAYS)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    suite = Suite(options.cases)
    if way := options.way:
        done = finished(options.results, options.model, way)
        model = Metered.named(options.model, steady=way == "agent")
        for number, (request, trials) in enumerate(suite.cases.items(), 1):
            if request not in done and (way != "agent" or is_multi_step(trials)):
                row = {"id": request, "way": way, "model": options.model}
                row |= run_case(suite, request, way, model)
                append_row(options.results, row)
                print(f"case {number}: {row['verdict']}, {row['seconds']:.0f} s", flush=True)
    report(read_rows(options.results), suite)


if __name__ == "__main__":
    try:
        main()
    except (KvistError, OSError) as error:
        sys.exit(str(error))
