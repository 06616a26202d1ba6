"""What the modules lack is refused before a script runs."""

import pytest
from scripts.against_cpython import in_sandbox, problems_in

SETUP = """
import calendar, collections, csv, datetime, decimal, fractions, io, pathlib, re, string
"""
EVERYDAY = [
    *("'a'", "b'a'", "1", "1.5", "[1]", "(1,)", "{1: 2}", "{1}", "frozenset()", "range(3)"),
    *("datetime.date(2024, 1, 2)", "datetime.datetime(2024, 1, 2)", "datetime.time(1)"),
    *("datetime.timedelta(1)", "datetime.UTC", "decimal.Decimal(1)", "fractions.Fraction(1)"),
    *("collections.deque()", "collections.Counter()", "collections.defaultdict()"),
    *("collections.OrderedDict()", "re.compile('a')", "re.match('a', 'a')", "io.StringIO()"),
    *("pathlib.Path('a')", "csv.reader([])", "csv.DictReader([])", "csv.writer(io.StringIO())"),
    *("csv.DictWriter(io.StringIO(), [])", "calendar.TextCalendar()"),
]
# The checker goes by names, and these work elsewhere: on `str`, on `Match` and on the class.
UNSEEN = {"b'a'.expandtabs", "pathlib.Path('a').group", "decimal.Decimal(1).from_float"}


def test_each_attribute_of_an_everyday_type_exists_or_is_refused():
    modules = {}
    exec(SETUP, modules)
    values = {text: eval(text, modules) for text in EVERYDAY}
    code = SETUP
    for text, value in values.items():
        names = [name for name in dir(value) if name[0] != "_"]
        code += f"for name in {names}:\n"
        code += f"    if not hasattr({text}, name): print({text!r}, name, sep='.')\n"
    printed, error = in_sandbox(code)
    assert error is None
    silent = set()
    for missing in printed.splitlines():
        text, _, name = missing.rpartition(".")
        use = f"({text}).{name}" + "()" * callable(getattr(values[text], name))
        if not any(f".{name} is not supported" in one for one in problems_in(SETUP + use)):
            silent.add(missing)
    assert silent == UNSEEN


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import json\njson.loads('1', cls=None)", "object_hook="),
        ("import json\nclass A(json.JSONEncoder): encode = str", "json.dumps()"),
        ("import json\njson.JSONEncoder()", "json.dumps()"),
        ("import re\nre.compile(b'a')", "decode"),
        ("import re\nre.findall('b|((?:a*)*,?)+', 'a')", "must match some text"),
        ("import re\nre.findall('(?:x(?=a)?)', 'a')", "look-ahead"),
        ("x = 1\nx.__add__(2)", "operator"),
        ("def f(): pass\nf.calls = 0", "in a dict"),
        ("class A: pass\nA.__dict__", "in a dict"),
        ("class A: pass\nvars(A)", "in a dict"),
        ("class A: pass\nA().__dict__ = {}", "update()"),
        ("x = 1\nvars()", "needs an object"),
        ("import enum\nenum.Enum('A', 'b c')", "as a class"),
        ("import enum\nprint(enum.Flag)", "set of members"),
        ("import enum\nclass A(enum.Enum): _ignore_ = 'a'", "plain members"),
        ("import typing\nclass A(typing.NamedTuple): __add__ = max", "@dataclass"),
        ("import pprint\npprint.pprint(1, depth=1)", "leave it out"),
        ("import csv\ncsv.Sniffer().has_header('a')", "first row"),
        ("import csv\ncsv.field_size_limit(10**9)", "leave it out"),
        ("import time\ntime.tzname", "astimezone()"),
        ("import time\ntime.strptime('Z', '%z')", "datetime.strptime()"),
        ("import re\nfrom time import process_time", "perf_counter()"),
        ("from datetime import date\ndate.today().replace(2030)", "year=2030"),
        ("from datetime import datetime\ndatetime(2024, 1, 2, fold=1)", "ZoneInfo"),
        ("import textwrap\ntextwrap.fill('a', fix_sentence_endings=True)", "leave it out"),
    ],
)
def test_a_refusal_has_the_line_and_what_to_write(code, advice):
    [problem] = problems_in(code)
    assert problem.startswith("line 2,") and advice in problem
