"""Containers, records and tools for functions in a script, against CPython."""

import random

from scripts.against_cpython import assert_agrees, assert_calls_agree, assert_values_agree


def test_ordered_dict():
    assert_agrees("""
        from collections import OrderedDict, defaultdict
        recent = OrderedDict(((key, 0) for key in "abc"), d=1)
        recent.move_to_end("a")
        recent.move_to_end("d", last=False)
        print(recent, [recent.copy()], OrderedDict(), OrderedDict.fromkeys("ab"), dict(recent))
        print(recent.popitem(last=False), recent.popitem(), echo(recent), f"{recent}")
        print(isinstance(recent, OrderedDict), isinstance({}, (list, OrderedDict)))
        other = OrderedDict(reversed(recent.items()))
        print(recent == other, recent != other, recent == dict(other))
        groups = defaultdict(OrderedDict)
        groups[1]["a"] = 2
        print(dict(groups))
        recent.move_to_end("z")
    """)


def test_collections_and_itertools():
    assert_values_agree(
        """
        import functools, itertools
        from collections import Counter, defaultdict, deque, namedtuple
        """,
        [
            "next(Counter('aab').elements()), Counter(x % 2 for x in range(5)).most_common()",
            "Counter({3, 1}), deque({3, 1}), dict.fromkeys({3, 1}), defaultdict(set, a={3, 1})",
            "namedtuple('Row', 'ids')({3, 1}), list(itertools.combinations({3, 1, 2}, 2))",
            "functools.reduce(lambda a, b: echo(a * 10 + b), {3, 1, 2})",
            "[(k, list(run)) for k, run in itertools.groupby('aAb', key=str.upper)]",
            "list(itertools.islice((echo(n) for n in itertools.count()), 2))",
            "(it := range(9, 0, -3)).start, it.stop, it.step, it.index(3), it.count(4)",
        ],
    )


def test_abstract_types():
    kinds = "Iterable Iterator Sized Collection Sequence MutableSequence Mapping Hashable Callable"
    assert_values_agree(
        """
        import collections.abc, typing
        from collections import Counter, deque, namedtuple
        class Bag:
            def __iter__(self):
                return iter([])
        values = ["a", 1, None, [], (), {}, {1}, range(1), deque(), Counter(), {}.keys(), Bag()]
        values += [iter([]), (x for x in []), len, namedtuple("Row", "a")(1)]
        """,
        [
            *(f"[isinstance(v, collections.abc.{kind}) for v in values]" for kind in kinds.split()),
            "[isinstance(v, int | collections.abc.Mapping | collections.abc.Set) for v in values]",
            "[isinstance(v, (typing.List, typing.Dict, typing.Sized)) for v in values]",
        ],
    )


def test_typing():
    assert_agrees("""
        from typing import *
        T, Id = TypeVar("T"), NewType("Id", int)
        Rows: TypeAlias = Optional[List[Dict[str, Union[T, Deque[int], Callable[[int], T]]]]]
        Either = int | Sequence[int] | None
        Point = NamedTuple("Point", [("x", int), ("y", int)])
        Mail = TypedDict("Mail", {"to": NotRequired[str]}, total=False)
        class Size(NamedTuple):
            width: int = 1
        print(Point(1, Id(2)), Mail(to="a"), Size(), cast(Rows, 1))
    """)


def test_functools():
    assert_agrees("""
        from functools import cache, cached_property, cmp_to_key, total_ordering, wraps
        def twice(function):
            @wraps(function)
            def wrapper(x):
                return function(function(x))
            return wrapper
        @twice
        @cache
        def looked_up(x):
            return echo(x)
        print(looked_up(1), callable(cache(len)))
        by_length = cmp_to_key(lambda a, b: len(a) - len(b))
        print(sorted(["bb", "c", "aa"], key=by_length, reverse=True), max("a", "bb", key=by_length))
        class Order:
            @cached_property
            def total(self):
                return echo(5)
        order = Order()
        print(order.total, order.total)
        order.total = 6
        print(order.total)
    """)


def test_total_ordering_from_each_comparison():
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        setup = f"""
            import functools
            @functools.total_ordering
            class N:
                def __init__(self, n):
                    self.n = n
                def __eq__(self, other):
                    return self.n == other.n
                def __{name}__(self, other):
                    return self.n {sign} other.n
        """
        function = "lambda a, b: (N(a) < N(b), N(a) <= N(b), N(a) > N(b), N(a) >= N(b))"
        assert_calls_agree(setup, function, [(1, 2), (2, 2), (2, 1)])


def test_operator():
    assert_values_agree(
        "from operator import *\nfrom datetime import date, timedelta",
        [
            "itemgetter(1)('ab'), itemgetter('a', 'b')({'a': 1, 'b': 2})",
            "attrgetter('year', 'max.day')(date(2024, 1, 2)), methodcaller('split', ',')('a,b')",
            "mul(timedelta(1), 0.5), neg(1), abs(-1), not_([]), contains('ab', 'a'), or_(1, 2)",
            "is_(None, None), xor(1, 3), concat([1], [2]), truth(2), invert(1), lshift(1, 2)",
            "itemgetter('c')({})",
        ],
    )


def test_generated_heaps():
    rng = random.Random(1)
    cases = [
        [[rng.choice([int, float])(rng.randrange(6)) for _ in range(n % 12)]] for n in range(60)
    ]
    setup = """
        from heapq import *
        def steps(items):
            heap = items[:]
            heapify(heap)
            seen = [heap[:], heappush(heap, 2), heappushpop(heap, 3), heapreplace(heap, 4), heap[:]]
            seen += [heappop(heap), heap, nsmallest(3, items), nlargest(3, items, key=abs)]
            return seen, [*merge(items[:4], sorted(items))], [*merge(items, [3], reverse=True)]
    """
    assert_calls_agree(setup, "steps", cases)


def test_dataclasses():
    assert_values_agree(
        """
        import copy, heapq
        from dataclasses import *
        from typing import ClassVar
        @dataclass(order=True, frozen=True)
        class Point:
            x: int
            y: int = 0
            note: str = field(default="", compare=False, repr=False)
            def __post_init__(self):
                object.__setattr__(self, "x", abs(self.x))
        @dataclass
        class Shape:
            made: ClassVar[int] = 0
            name: str
            points: list[Point] = field(default_factory=list)
            size: int = field(init=False)
            def __post_init__(self):
                self.size = echo(len(self.points))
        @dataclass(kw_only=True)
        class Label(Shape):
            text: str
            def __repr__(self):
                return self.text
        def where(point):
            match point:
                case Point(0, y):
                    return y
        loop = Shape("loop")
        loop.points.append(loop)
        """,
        [
            "Point(-1), Point(1, note='a') == Point(1), Point(1) == (1, 0), {Point(1), Point(1)}",
            "sorted([Point(2), Point(1, 5)]), Point(1) <= Point(1), max(Point(1), Point(2))",
            "heapq.heappush(heap := [(1, Point(2))], (1, Point(1))), heap, where(Point(0, 7))",
            "Shape('a').points is Shape('a').points, Shape.made, Point.y, loop",
            "asdict(Shape('a', [Point(1)])), astuple(Shape('a', [Point(1)]))",
            "replace(Point(1), y=2), Label('a', text='b'), copy.deepcopy(Shape('a', [Point(1)]))",
            "[(one.name, one.default is MISSING) for one in fields(Label)], is_dataclass(Point)",
            "hasattr(Shape, 'points'), Label('a', text='b') == Shape('a')",
            "setattr(Point(1), 'x', 2)",
            "{Shape('a')}",
            "Shape('a') < Shape('b')",
            "Point()",
            "Label('a', [], 'b')",
            "replace(Shape('a'), size=1)",
            "asdict({})",
            "asdict(Point)",
        ],
    )


def test_a_wrong_dataclass_fails_as_it_is_made():
    for body in "a: list = []", "a: int = 1; b: int":
        assert_agrees(f"from dataclasses import dataclass\n@dataclass\nclass A: {body}")
