"""The compiler beside the same model's own tool calls, on BFCL.

The Berkeley Function Calling Leaderboard v4 (Apache-2.0) and its labels are by the Gorilla team at
UC Berkeley. FOLDER holds a CATEGORY.jsonl for each category, whose lines have `id`, `question`,
`function` and `ground_truth`.

Both ways are judged by the calls that reach the same stand-in tools, so both get Kvist's checks and
conversions of arguments. "As written" judges the direct calls before those, as the leaderboard
does. Without --way, this only prints the table.
"""

import argparse
import asyncio
import json
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from metered import Metered
from results import DEFAULT_MODEL, Row, append_row, finished, print_table, read_rows

from kvist import (
    Agent,
    KvistError,
    LLMCompiler,
    Message,
    OracleError,
    Request,
    Runtime,
    Session,
    Tool,
)
from kvist.core.messages import ToolSpec
from kvist.testing import ScriptedOracle

CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
DECLINED = "cannot be done"  # only its message tells a refusal from a failed compile

Case = dict[str, Any]
Schema = dict[str, Any]
Call = tuple[str, Any]


def load_cases(folder: Path) -> list[Case]:
    """One from each category in turn, so that a run that is cut short is still balanced."""
    placed = []
    for category in CATEGORIES:
        lines = (folder / f"{category}.jsonl").read_text("utf-8-sig").split("\n")
        for place, line in enumerate(filter(str.strip, lines)):
            placed.append((place, {**json.loads(line), "category": category}))
    return [case for _, case in sorted(placed, key=lambda pair: pair[0])]


def json_schema(schema: Schema) -> Schema:
    mapped = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    if (kind := schema.get("type", "any")) != "any":
        mapped = {"type": JSON_TYPES.get(kind, kind), **mapped}
    if "properties" in schema:
        mapped["properties"] = {k: json_schema(v) for k, v in schema["properties"].items()}
    if "items" in schema:
        mapped["items"] = json_schema(schema["items"])
    return mapped


def stand_in(function: Schema, calls: list[Call]) -> Tool:
    def record(**arguments: Any) -> str:
        calls.append((function["name"], arguments))
        return f"<result of {function['name']}>"

    schema = json_schema(function["parameters"])
    return Tool(function["name"], function["description"], schema, record)


def run_direct(request: str, tools: list[Tool], calls: list[Call], model: Metered) -> Row:
    specs = [ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools]
    asked = Request("", [Message("user", request)], specs)
    reply = asyncio.run(model.reply(asked))
    row: Row = {"text": reply.text, "written": [(use.name, use.arguments) for use in reply.calls]}
    if not reply.calls:
        return {**row, "end": "failed" if reply.stop == "cut_off" else "refused"}
    agent = Agent("caller", model=ScriptedOracle([reply, "Done."]), tools=tools)
    Session(runtime=Runtime(agents=[agent], io=None)).call(agent.name, request)
    return {**row, "end": "done" if len(calls) == len(reply.calls) else "failed"}


def run_compiled(request: str, tools: list[Tool], calls: list[Call], model: Metered) -> Row:
    session = Session(LLMCompiler(model), Runtime(tools=tools, io=None))
    try:
        program = session.compile(request)
    except OracleError:
        raise
    except KvistError as error:
        return {"end": "refused" if DECLINED in str(error) else "failed", "error": str(error)}
    result = session.turn(program)
    end = "asked" if result.questions else "done" if result.status == "done" else "crashed"
    return {"end": end, "program": str(program), "error": result.error}


WAYS = {"direct": run_direct, "compiled": run_compiled}


def run_case(case: Case, way: str, model: Metered) -> Row:
    calls: list[Call] = []
    tools = [stand_in(function, calls) for function in case["function"]]
    request = "\n".join(message["content"] for message in case["question"][0])
    model.replies.clear()
    start = time.perf_counter()
    row = WAYS[way](request, tools, calls, model)
    return {**row, "calls": calls, "seconds": time.perf_counter() - start, **model.spent()}


def value_matches(value: Any, wanted: Any) -> bool:
    match wanted:
        case str():
            return isinstance(value, str) and _plain(value) == _plain(wanted)
        case dict():
            return fields_match(value, wanted)
        case list():
            alike = isinstance(value, list) and len(value) == len(wanted)
            return alike and all(map(value_matches, value, wanted))
        case float():
            return type(value) in (int, float) and value == wanted
        case _:
            return type(value) is type(wanted) and value == wanted


def _plain(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower()


def fields_match(given: Any, wanted: dict[str, list[Any]]) -> bool:
    """Each wanted field lists its acceptable values, and `""` lets it be left out."""
    if not isinstance(given, dict) or given.keys() - wanted.keys():
        return False
    return all(
        any(value_matches(given[key], one) for one in values) if key in given else "" in values
        for key, values in wanted.items()
    )


def calls_match(calls: list[Call], wanted: list[dict[str, Any]], case: Case) -> bool:
    """Whether some pairing of the calls with the wanted ones fits."""
    if not calls or not wanted:
        return not calls and not wanted
    (name, arguments), *others = calls
    schema = next((tool["parameters"] for tool in case["function"] if tool["name"] == name), {})
    return any(
        name in one
        and fields_match(arguments, one[name])
        and arguments.keys() >= set(schema.get("required", ()))
        and calls_match(others, wanted[:place] + wanted[place + 1 :], case)
        for place, one in enumerate(wanted)
    )


def outcome(row: Row, case: Case) -> str:
    if row["calls"]:
        right = row["end"] != "failed" and calls_match(row["calls"], case["ground_truth"], case)
        return "right calls" if right else "wrong calls"
    return row["end"] if row["end"] in ("refused", "failed") else "no call"


def table_line(category: str, way: str, runs: list[tuple[Row, Case]]) -> list[object]:
    counts = Counter(outcome(row, case) for row, case in runs)
    irrelevant = category == "irrelevance"
    right = len(runs) - counts["wrong calls"] if irrelevant else counts["right calls"]
    written = sum(calls_match(r.get("written", []), c["ground_truth"], c) for r, c in runs)
    return [
        category,
        way,
        len(runs),
        f"{right} ({right / len(runs):.0%})",
        *(counts[kind] for kind in ("wrong calls", "refused", "failed", "no call")),
        written if way == "direct" else "",
        f"{statistics.median(row['seconds'] for row, _ in runs):.1f}",
    ]


def report(rows: list[Row], cases: list[Case]) -> None:
    """Verdicts are not stored, so that they always follow the rules above."""
    lines = []
    for category in CATEGORIES:
        own = {case["id"]: case for case in cases if case["category"] == category}
        for way in WAYS:
            if runs := [(r, own[r["id"]]) for r in rows if r["way"] == way and r["id"] in own]:
                lines.append(table_line(category, way, runs))
    outcomes = ["Right", "Wrong calls", "Refused", "Failed", "Program made no call"]
    print_table(["Category", "Way", "Cases", *outcomes, "Right as written", "Median s"], lines)
    print("Refused: the compiler declined, or the direct reply was prose.")
    print("Failed: no usable program, or a direct reply that was cut off or had an invalid call.")
    print("For irrelevance, every outcome but a call is right.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--way", choices=WAYS)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--first", type=int, metavar="N", help="only the first N cases")
    options = parser.parse_args()
    cases = load_cases(options.folder)[: options.first]
    if options.way:
        done = finished(options.results, options.model, options.way)
        model = Metered.named(options.model, steady=options.way == "direct")
        for case in cases:
            if case["id"] not in done:
                row = {"id": case["id"], "way": options.way, "model": options.model}
                row |= run_case(case, options.way, model)
                append_row(options.results, row)
                print(f"{case['id']}: {outcome(row, case)}, {row['seconds']:.0f} s", flush=True)
    report(read_rows(options.results), cases)


if __name__ == "__main__":
    try:
        main()
    except (KvistError, OSError) as error:
        sys.exit(str(error))
