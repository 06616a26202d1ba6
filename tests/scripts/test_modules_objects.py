"""Enums, named tuples, an object's attributes and `pprint` do what CPython's do."""

import random

from scripts.against_cpython import assert_agrees, assert_calls_agree, assert_values_agree
from scripts.sessions import script, session_with

ENUMS = """
import copy, csv, enum, io, json, re
from collections import Counter
from enum import Enum, IntEnum, StrEnum, auto, unique
class Color(Enum):
    "Paint."
    RED = 1
    GREEN = auto()
    CRIMSON = 1
    @property
    def label(self):
        return self.name.title()
    @classmethod
    def parse(cls, text):
        return cls[text.upper()]
    def following(self):
        return list(type(self))[self.value % len(self.__class__)]
@unique
class Rank(IntEnum):
    NONE = 0
    LOW = auto()
    HIGH = 5
class Size(StrEnum):
    SMALL = auto()
    BIG = "L"
class Status(str, enum.Enum):
    OPEN = "open"
    DONE = "done"
    @classmethod
    def _missing_(cls, value):
        return cls.DONE if value == "closed" else None
class Box(Enum):
    FLAT = (2, 3)
    def __init__(self, width, depth):
        self.area = width * depth
    def __str__(self):
        return f"{self.area} m2"
every = Color.RED, Rank.NONE, Rank.HIGH, Size.SMALL, Status.OPEN, Box.FLAT
def row(*cells):
    csv.writer(file := io.StringIO()).writerow(cells)
    return file.getvalue()
"""


def test_enums():
    assert_values_agree(
        ENUMS,
        [
            "[(m, str(m), f'{m}|{m:>12}|{m!r}', '%s' % m, bool(m)) for m in every]",
            "[(m.name, m.value) for m in every]",
            "[[isinstance(m, kind) for kind in (Enum, Color, str, int)] for m in every]",
            *("list(Color), len(Color), Color, Color.__name__", "list(Color.__members__.items())"),
            *("Color(2), Color['RED'], Color(Color.RED)", "Color(9)", "Color['X']", "Color.X"),
            *("Color.CRIMSON is Color.RED, Color.RED == 1", "Color.RED < Color.GREEN"),
            *("Color.RED in Color, Rank.LOW in Color", "1 in Color", "list(reversed(Rank))"),
            *("Color.parse('green').label, Color.RED.following()", "type(Color.RED) is Color"),
            *("Rank.HIGH > Rank.LOW >= 1, 2 < Rank.HIGH", "sorted([Rank.HIGH, 3, Rank.LOW])"),
            *("Rank.LOW + 1, 2 * Rank.HIGH, -Rank.LOW, sum(Rank), max(Rank)", "'ab'[Rank.LOW]"),
            *("int(Rank.HIGH), f'{Rank.HIGH:03d}', '%d' % Rank.LOW", "Rank(min(Rank.LOW + 4, 5))"),
            *("Status('closed'), Status.OPEN == 'open', 'done' != Status.DONE", "Status('x')"),
            *("', '.join(Status), Size.BIG.lower(), 'a' + Size.BIG, len(Size.SMALL)",),
            *("{'open': 1}[Status.OPEN], Counter([Color.RED, Color.RED])", "sorted(Status)"),
            *("json.dumps({Status.OPEN: [Rank.HIGH, Size.BIG]})", "json.dumps(Color.RED)"),
            *("json.dumps(Color.RED, default=str)", "row(*every)", "echo({Size.BIG: Rank.LOW})"),
            *("copy.deepcopy([Color.RED])[0] is Color.RED", "getattr(Color, 'RED', None)"),
            *("Size.BIG in 'XL', Size.BIG not in [1]", "'XL'.endswith((Size.BIG, 'a'))"),
            *("re.findall(Size.BIG, 'XL'), 'XL'.replace(Size.BIG, 'S')", "round(Rank.HIGH)"),
            *("hasattr(Color, 'BLUE'), list(map(Rank, [0, 1]))", "Rank.NONE or 'none'"),
        ],
    )


def test_enums_in_statements():
    assert_agrees(f"""{ENUMS}
for color in Color:
    match color:
        case Color.RED:
            print("red")
        case _:
            print("other")
try:
    Color("blue")
except ValueError as error:
    print(error)
@unique
class Twice(Enum):
    A = 1
    B = 1
""")


def test_a_member_reaches_a_tool_and_the_scope_as_its_value():
    session = session_with()
    session.turn(script("import enum\nclass A(enum.Enum):\n  B = 2\nchosen = [A.B]"))
    assert session.scope == {"chosen": [2]}


def test_a_named_tuple_has_methods():
    assert_values_agree(
        """
        from typing import NamedTuple
        class Line(NamedTuple):
            "A line of an order."
            item: str
            count: int = 1
            PRICE = 2.5
            def cost(self, rate=1):
                return self.count * self.PRICE * rate
            @property
            def label(self):
                return self.item.title()
            @classmethod
            def parse(cls, text):
                return cls(*text.split())
            def __str__(self):
                return f"{self.count} {self.item}"
        line = Line("tar", 2)
        """,
        [
            *("line, line.cost(rate=2), line.label, line.count", "Line.parse('rope'), Line.PRICE"),
            *("str(line), f'{line}', '%s' % (line,)", "line._replace(count=4).cost()"),
            *("max([line, Line('a')], key=Line.cost)", "line == ('tar', 2), line._asdict()"),
        ],
    )


def test_the_attributes_of_an_object():
    assert_values_agree(
        """
        import copy, json
        from dataclasses import dataclass, field
        from types import SimpleNamespace
        class Person:
            kind = "person"
            def __init__(self, name, **more):
                self.name, self.age = name, 3
                self.__dict__.update(more)
        @dataclass
        class Item:
            price: int
            tags: list = field(default_factory=list)
            def __post_init__(self):
                self.gross = self.price * 2
        class Pupil(Person):
            pass
        ann, space = Person("Ann", town="Oslo"), SimpleNamespace(b=1, a={2})
        ann.age += 1
        space.c = Pupil("Bo")
        twin = copy.copy(Item(1))
        twin.extra = 1
        """,
        [
            *("vars(ann), ann.town, ann.__dict__ is vars(ann)", "vars(Item(2)), vars(twin)"),
            *(
                "json.dumps(space.c, default=lambda it: it.__dict__)",
                "json.dumps(ann, default=vars)",
            ),
            *("[hasattr(it, '__dict__') for it in (ann, space, {}, 1, 'a')]", "vars({})"),
            *("list(vars(space)), SimpleNamespace(a=[1])", "space.d", "'a'.__class__"),
            "SimpleNamespace(a=1, b=2) == SimpleNamespace(b=2, a=1)",
            'json.loads(\'{"a": {"b": 1}}\', object_hook=lambda d: SimpleNamespace(**d)).a.b',
        ],
    )


def test_hasattr_and_getattr_do_not_see_the_keys_of_a_dict():
    assert_values_agree(
        "x = echo({'id': 7})",
        ["hasattr(x, 'id'), hasattr(x, 'get')", "getattr(x, 'id', None)", "getattr(x, 'id')"],
    )


def test_pprint_of_generated_values():
    draw = random.Random(1)

    def text():
        return "".join(draw.choices("abcde  '\n", [9] * 7 + [1, 1], k=draw.choice([0, 3, 8, 70])))

    def value(depth):
        parts = [value(depth - 1) for _ in range(draw.randint(0, 4) if depth else 0)]
        choices = [parts, {text()[:6]: part for part in parts}] if depth else [text(), 10**9, None]
        return draw.choice(choices)

    cases = [[value(n % 4), draw.choice([1, 1, 4]), draw.choice([30, 80])] for n in range(120)]
    assert_calls_agree("import pprint", "pprint.pformat", cases)


def test_pprint_of_other_types():
    assert_agrees("""
        from collections import Counter, OrderedDict, defaultdict, deque
        from dataclasses import dataclass
        from datetime import date
        from pprint import PrettyPrinter, pp, pprint
        from types import SimpleNamespace
        @dataclass
        class Item:
            name: str
            sizes: tuple
        pairs = [(word * 3, len(word)) for word in "tar rope sail anchor".split()]
        values = Counter(dict(pairs)), OrderedDict(pairs), defaultdict(int, pairs), deque(pairs)
        values += Item("tar", (pairs,)), SimpleNamespace(b=pairs, a=1), set(range(20)), set()
        values += {2: 1, None: date(2024, 1, 2), "a": 3, 1.5: 4}, frozenset(range(12))
        for width in range(20, 100, 7):
            pprint(values, width=width)
        PrettyPrinter(indent=2, width=40).pprint(values)
        pp({"b": 1, "a": 2})
    """)


def test_sniffing_generated_tables():
    draw = random.Random(1)
    cells = ["a", "12", "b c", "1.5", "", "x,y", "10:30", '"a, b"', '"say ""hi"""', "'q'", "it's"]

    def table():
        mark, width = draw.choice([",", ";", "\t", "|", ", "]), draw.randint(1, 4)
        some, end = cells[: draw.randint(2, len(cells))], draw.choice(["\n", "\r\n"])
        rows = [mark.join(draw.choices(some, k=width)) for _ in range(draw.choice([1, 3, 25]))]
        return end.join(rows)[:200]

    facts = "d.delimiter, d.quotechar, d.doublequote, bool(d.skipinitialspace)"
    rows = "marks and list(csv.reader(text.splitlines()[:1], d))"
    assert_calls_agree(
        "import csv",
        f"lambda text, marks: [({facts}, {rows}) for d in [csv.Sniffer().sniff(text, marks)]]",
        [[table(), draw.choice([None, ",;\t|"])] for _ in range(200)],
    )
