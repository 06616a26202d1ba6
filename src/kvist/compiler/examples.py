"""The worked examples that a small model reads before the request.

They are few and short, since a CPU takes a minute to read a thousand tokens. Each has functions of
its own, so that the model learns to use the latest list.
"""

from typing import NamedTuple

from kvist.values import Json


class Example(NamedTuple):
    context: dict[str, Json]
    request: str
    script: str
    today: str = ""


def _record(**fields: str) -> Json:
    properties = {name: {"type": kind} for name, kind in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


def _tool(returns: Json, description: str = "", **parameters: str) -> Json:
    return {"description": description, "parameters": _record(**parameters), "returns": returns}


_NOTHING, _TEXT = {"type": "null"}, {"type": "string"}
_BEDS = {"type": "array", "items": _record(id="string", moisture="integer")}
_WATER = _tool(_NOTHING, bed_id="string", litres="integer")

EXAMPLES = [
    Example(
        {"tools": {"beds": _tool(_BEDS, crop="string"), "water": _WATER}},
        "give 8 litres to each leek bed that is under 30",
        """\
for bed in beds("leek"):
    if bed["moisture"] < 30:
        water(bed["id"], 8)""",
    ),
    Example(
        {
            "tools": {"read_file": _tool(_TEXT, path="string")},
            "files": {"runs.csv": "runner,km\nBo,5.2\n..."},
        },
        "How far has Kim run, by runs.csv?",
        """\
import csv
rows = csv.DictReader(open("runs.csv"))
print(sum(float(r["km"]) for r in rows if r["runner"] == "Kim"), "km")""",
    ),
    Example(
        {"tools": {"water": _WATER}},
        "Order a taxi",
        'impossible("no function orders a taxi")',
    ),
    Example(
        {"tools": {"book_court": _tool(_NOTHING, "start is YYYY-MM-DD HH:MM.", start="string")}},
        "Book a court tomorrow at 3",
        """\
from datetime import date, timedelta
day = date.today() + timedelta(days=1)
book_court(f"{day} 15:00")""",
        today="Today is Monday, 2024-05-06.",
    ),
    Example(
        {"agents": {"poet": "Writes verse."}},
        "Ask me for an animal, and get a limerick on it",
        """\
animal = input("Which animal?")
print(poet("Write a limerick on this animal.", animal))""",
    ),
]
