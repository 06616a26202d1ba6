"""Mistakes that are repaired, warnings that lead to another attempt, and right scripts."""

import pytest
from compiling.small_model import SmallModel

from kvist import Agent, LLMCompiler, Runtime, Session


def parcel_info(code: str) -> dict:
    """A parcel, with the fields weight and stops."""


def depots() -> list[str]:
    """All depots."""


def add_label(text: str) -> str:
    """Put a label in the queue."""


def postage(weight: float) -> float:
    """What a stamp costs."""


def roll() -> int:
    """Roll a die."""


def compiled(request, *replies):
    agents = [Agent("guide", "Explains routes."), Agent("scribe", "Drafts letters.")]
    runtime = Runtime(agents, [parcel_info, depots, add_label, postage, roll])
    oracle = SmallModel(replies)
    program = Session(LLMCompiler(oracle), runtime).compile(request)
    assert not oracle.replies
    return [line.strip() for line in str(program).splitlines()], oracle.requests


@pytest.mark.parametrize(
    ("asked", "script", "listing"),
    [
        (
            "Show parcel k9 and the postage for its weight",
            "print(parcel_info('k9'))\np = parcel_info('k9')\nprint(postage(p['weight']))",
            "tool parcel_info code=k9 -> parcel_info_result; "
            "say {parcel_info_result.as_python}; set p = {parcel_info_result}; "
            "tool postage weight={p.weight} -> postage_result; "
            "say {postage_result}",
        ),
        (
            "Add the label fragile",
            "print(depots())\nadd_label('fragile')",
            "tool add_label text=fragile -> result; say {result}",
        ),
        (
            "Have the scribe thank Bo",
            "print(guide('Thank Bo'))",
            "call scribe Thank Bo -> scribe_reply; say {scribe_reply}",
        ),
        (
            "Draft a motto, show it, and add it as a label",
            "m = scribe('Draft a motto')\nadd_label(m)",
            "call scribe Draft a motto -> m; say {m}; tool add_label text={m}",
        ),
    ],
    ids=["twice", "stray", "agent", "unseen draft"],
)
def test_a_mistake_is_repaired(asked, script, listing):
    assert compiled(asked, script)[0] == listing.split("; ")


@pytest.mark.parametrize(
    ("asked", "script", "start", "count"),
    [
        ("Roll a die for each of us", "print(roll())\nprint(roll())", "tool roll", 2),
        ("Roll, and test it", "a = roll()\nb = roll()\nif a > b:\n  print(a)", "a = roll", 1),
        ("Roll for the postage", "print(roll())\nprint(postage(roll()))", "tool roll", 2),
        (
            "Add the label x and show all depots",
            "add_label('x')\nprint(depots())",
            "tool depots",
            1,
        ),
        (
            "Add the label x, and add the outcome as a label",
            "add_label('x')\nadd_label(add_label('x'))",
            "tool add_label text=x",
            2,
        ),
        ("Simplify my letter", "print(guide('Simplify my letter'))", "call guide", 1),
    ],
)
def test_a_right_script_is_left_alone(asked, script, start, count):
    assert sum(line.startswith(start) for line in compiled(asked, script)[0]) == count


@pytest.mark.parametrize(
    ("asked", "wrong", "note", "right"),
    [
        (
            "red and blue: add them as labels",
            "add_label('red and blue')",
            "must loop over ['red', 'blue']",
            "add_label('red')\nadd_label('blue')",
        ),
        (
            "Show the stops of parcel k9",
            "for stop in parcel_info('k9'):\n  print(stop)",
            "parcel_info gives a dict",
            "print(parcel_info('k9')['stops'])",
        ),
        (
            "Show what a stamp for parcel k9 costs",
            "print(parcel_info('k9'))",
            "must call postage",
            "print(postage(parcel_info('k9')['weight']))",
        ),
        (
            "Add the label heavy if parcel k9 has a weight over 5",
            "print(parcel_info('k9')['weight'], 5)\nadd_label('heavy')",
            "must test the condition",
            "if parcel_info('k9')['weight'] > 5:\n  add_label('heavy')",
        ),
        (
            "Show the depots",
            "d = depots()\nprint(d)\nprint(scribe('Praise these', d))",
            "does not ask for scribe",
            "print(depots())",
        ),
        (
            "Add the label urgent",
            "add_label('todo')",
            "does not give text='todo'",
            "add_label('urgent')",
        ),
    ],
)
def test_a_warning_leads_to_another_attempt(asked, wrong, note, right):
    listing, requests = compiled(asked, wrong, right)
    assert note in requests[1].messages[-1].text
    assert listing == compiled(asked, right)[0]


def test_a_stray_stays_if_its_line_also_shows_what_is_wanted():
    script = "p = parcel_info('k9')\nd = depots()\nprint(p, d)"
    assert "say {p.as_python} {d.as_python}" in compiled("Show the parcel k9", *[script] * 3)[0]
