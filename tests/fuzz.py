"""What the fuzzers in tests/fuzzing share. For a longer run, or another one:

FUZZ_SCALE=100 FUZZ_SEED=7 pytest tests/fuzzing --timeout=0
"""

import os
import random
import traceback
from collections import Counter

from kvist import KvistError

SCALE = float(os.environ.get("FUZZ_SCALE", "1"))
SEED = os.environ.get("FUZZ_SEED", "0")

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_ORDER = {"type": "object", "properties": {"total": _WHOLE}, "additionalProperties": False}
_FIELDS = {
    "a": {"anyOf": [_WHOLE, {"type": "array", "items": {"$ref": "#/properties/a"}}, _ORDER]},
    "b": {"enum": ["yes", 1, None, [1]]},
    "c": {"type": "string", "maxLength": 3},
}
CONTEXT = {
    "tools": {
        "find": {"parameters": {"type": "object", "properties": _FIELDS}, "returns": _ORDER},
        "orders": {"parameters": {}, "returns": {"type": "array", "items": _ORDER}},
        "read_file": {"parameters": {"properties": {"path": _TEXT}, "required": ["path"]}},
    },
    "agents": {"poet": "Writes."},
    "scope": ["x", "y", "z"],
}


def fuzz(rounds, generate, attempt):
    """Fails with the shortest input for each place that crashes, and if the inputs are too tame
    or too wild: some must be refused, and some must get through."""
    crashes, accepted = {}, Counter()
    for number in range(round(rounds * SCALE)):
        case = generate(random.Random(f"{SEED}/{number}"))
        try:
            attempt(case)
            accepted[True] += 1
        except KvistError:
            accepted[False] += 1
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            report = (
                f"""{case!r}\n{"".join(traceback.format_tb(error.__traceback__, -3))}{error!r}"""
            )
            place = frame.filename, frame.lineno
            crashes[place] = min(report, crashes.get(place, report), key=len)
    print(f"{accepted[True]} accepted, {accepted[False]} refused")
    assert not crashes, "\n".join(crashes.values())
    assert min(accepted[True], accepted[False]) > accepted.total() / 20


def expand(dice, grammar, symbol, depth=0):
    """A random text in which each `$X` has become one of `grammar[X]`. The first three end."""
    first, *rest = dice.choice(grammar[symbol][: 3 if depth > 4 else None]).split("$")
    for part in rest:
        indent = "\n" + " " * (len(line := first.rpartition("\n")[2]) - len(line.lstrip()))
        first += expand(dice, grammar, part[0], depth + 1).replace("\n", indent) + part[1:]
    return first


def damage(dice, text):
    """`text` with up to two stretches cut, repeated or replaced by an awkward character."""
    for _ in range(dice.choice([0, 0, 1, 2])):
        at, source = dice.randint(0, len(text)), dice.randint(0, len(text))
        awkward = dice.choice(
            "\"'“”„‘’\\{}[](),:=<>-.# \t\r\n\0\x0c\x1c\x85\xa0\u2028\ufeff\ud800ſİ²"
        )
        piece = dice.choice(["", awkward, awkward, text[source : source + 8]])
        text = text[:at] + piece + text[at + dice.choice([0, 0, 1, 5]) :]
    return text
