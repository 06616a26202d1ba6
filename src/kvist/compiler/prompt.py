"""What a capable model is told. The fixed part comes first, so that a provider can cache it."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from kvist.core.messages import Message
from kvist.scripts.functions import functions_of
from kvist.scripts.modules import MODULES
from kvist.scripts.stubs import TYPES, stubs
from kvist.timezone import local_zone
from kvist.values import Json

_MAX_EARLIER_CHARACTERS = 6000

INSTRUCTIONS = f"""\
Write a Python 3.11 script that does what the person asks, all of it and nothing more. Reply \
with the script alone. The person reads it before it runs, so keep it short and plain.

- The listed functions are already defined, and are the script's only way to the world. They \
take and return JSON values: a record is a dict, and a date is text. One that fails raises.
- You will not see what they return. Look up what you need in the script, and never make up an \
id, an address or a figure.
- A function that is described as an AI agent does work that needs judgement or writing. \
Calculate, count, sort and compare in Python.
- print() what the person wants to know.
- If the request is ambiguous or lacks a fact, ask with input("..."). That holds too when a \
look-up finds several matches where one was meant. confirm("...") asks, and gives True or False.
- parallel(f(x) for x in items) makes those calls at once, and gives their results as a list.
- open() and pathlib work only if functions for files are listed. There is no network or async.
- You may import {", ".join(sorted(name for name in MODULES if "." not in name))}.
- If the listed functions cannot do the job, reply with just impossible("what is missing")."""


def opening(request: str, context: Mapping[str, Json]) -> list[Message]:
    parts = [
        f"Functions:\n\n{stubs(functions_of(context)) or '(none)'}",
        *earlier_turns(context["history"]),
        variables(context),
        today(),
        f"Request: {request}",
    ]
    return [Message("user", "\n\n".join(filter(None, parts)))]


def repair(code: str, faults: Iterable[str]) -> list[Message]:
    listed = "".join(f"- {fault}\n" for fault in faults)
    complaint = f"That script is wrong:\n{listed}Write the corrected script."
    return [Message("assistant", code), Message("user", complaint)]


def today() -> str:
    now, zone = datetime.now().astimezone(), local_zone()
    offset = f"UTC{now.isoformat()[-6:]}"
    place = offset if zone.lstrip("-").isdigit() else f"{zone} ({offset})"
    return f"Today is {now:%A}, {now.date()}. The time zone is {place}."


def variables(context: Mapping[str, Json]) -> str:
    """Their types, and not their values, which may hold a secret or a stranger's text."""
    kinds = {name: TYPES.get(kind) for name, kind in context["types"].items()}
    names = [name for name in context["scope"] if name.isidentifier()]
    listed = ", ".join(f"{name}: {kinds[name]}" if kinds.get(name) else name for name in names)
    return listed and f"Variables that are already set: {listed}"


def earlier_turns(history: list[Json]) -> list[str]:
    told = []
    for turn in history:
        program, asked = turn["program"], turn["request"] or "(typed as a program)"
        told.append(
            f"Earlier request: {_cut(asked)}\nIts program ({turn['status']}):\n{_cut(program)}"
        )
    return told


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_EARLIER_CHARACTERS else f"{text[:_MAX_EARLIER_CHARACTERS]} ..."
