"""The language itself does what CPython does. Its modules have tests of their own."""

from pathlib import Path

import pytest
from scripts.against_cpython import assert_agrees, assert_values_agree
from scripts.generated_scripts import generated_script


@pytest.mark.parametrize("seed", range(25))
def test_a_generated_script(seed):
    assert_agrees(generated_script(seed))


EVERYDAY = Path(__file__).with_name("everyday_scripts.txt").read_text("utf-8").split("\n--\n")


@pytest.mark.parametrize("number", range(len(EVERYDAY)))
def test_a_script_such_as_a_model_writes(number):
    assert_agrees(EVERYDAY[number])


def test_what_line_syntax_would_change():
    assert_values_agree(
        "x, d, names = 1234.5, {'a': 1}, ['Ann', 'bo']",
        [
            "f'{x:.2f} {x:>12,.1f} {x=} {names!r} {None} {True}'",
            "', '.join(names)",
            "(d.get('b'), d.get('b', 0))",
            "'Ann' == 'ann '",
            "list(enumerate(names, 1))",
            "'a\\n\\nb\\n'.splitlines()",
        ],
    )


def test_a_generator_expression_makes_only_the_calls_that_are_needed():
    assert_values_agree(
        "import itertools",
        [
            "any(echo(x) for x in [0, 1, 2])",
            "all(echo(x) for x in [1, 0, 2])",
            "next(echo(x) for x in range(9) if echo(x) > 1)",
            "2 in (echo(x) for x in range(9))",
            "list(zip('ab', (echo(x) for x in itertools.count())))",
            "[echo(y) for y in (echo(x) * 10 for x in [1, 2])]",
            "next(echo([x, y]) for x in [1, 2] for y in echo([3, 4]))",
            "bool(echo(x) for x in [1])",
            "next(map(echo, [1, 2]))",
            "next(filter(echo, [0, 1, 2]))",
            "sorted([2, 1, 3], key=echo)",
            "max([2, 1, 3], key=lambda x: -echo(x))",
        ],
    )


SCRIPTS = {
    "generators": """
        def pages(last):
            number = 0
            while True:
                try:
                    yield echo(number := number + 1)
                except ZeroDivisionError:
                    return
                if number == last:
                    yield from "xy"
                    return
        walk = pages(2)
        print(next(walk), list(walk), list(walk), next(walk, "end"))
    """,
    "exceptions": """
        class StockError(LookupError):
            def __init__(self, item, count):
                super().__init__(f"no {item}")
                self.count = count
        def take():
            try:
                {}[7]
            except KeyError as error:
                print(repr(error), error)
                raise StockError("tar", 2) from error
            finally:
                print("tidied")
        try:
            take()
        except ValueError:
            print("wrong")
        except LookupError as error:
            print(error, error.count, error.args, repr(error.__cause__))
        raise StockError("rope", 0)
    """,
    "classes": """
        from dataclasses import dataclass, field
        @dataclass(order=True)
        class Item:
            price: float
            tags: list = field(default_factory=list)
            @property
            def gross(self):
                return round(self.price * 1.25, 2)
            @classmethod
            def parse(cls, text):
                return cls(float(text))
        class Basket:
            def __init__(self, *items):
                self.items = items
            def __len__(self):
                return len(self.items)
            def __str__(self):
                return f"{len(self)} items"
        items = sorted(map(Item.parse, ["3", "1.5"]))
        print(items, items[0].gross, Basket(*items), bool(Basket()))
    """,
    "scopes": """
        total = 0
        def counter():
            count = 0
            def add(step=1):
                global total
                nonlocal count
                count, total = count + step, total + 1
                return count
            return add
        add = counter()
        late = [lambda: n for n in range(3)]
        print(add(), add(5), total, [f() for f in late])
        del total
        print(total)
    """,
    "matching": """
        for row in [{"kind": "pay", "sum": 3}, [1, 2, 3], "x", None]:
            match row:
                case {"kind": "pay", "sum": int(amount)} if amount > 2:
                    print("big", amount)
                case [first, *rest]:
                    print(first, rest)
                case str() | None:
                    print("plain")
    """,
    "with": """
        import io, json
        from contextlib import closing, nullcontext, suppress
        from decimal import Decimal, InvalidOperation
        class StockError(LookupError):
            pass
        class Section:
            def __init__(self, title):
                self.title = title
            def __enter__(self):
                return echo(self.title)
            def __exit__(self, kind, error, trace):
                echo([self.title, kind and kind.__name__, str(error)])
                return kind is StockError
        def lines():
            for n in range(3):
                with Section(n) as title, suppress(ZeroDivisionError):
                    yield title
                    yield 1 / n
                    raise StockError("tar")
        def early():
            with Section("early"), closing(io.StringIO()) as file, nullcontext(2) as two:
                return file, two
        print(list(lines()), early()[0].closed)
        for read in Decimal, json.loads, int:
            with suppress(InvalidOperation, ValueError):
                print(read("x"))
        with Section("last"), suppress(KeyError):
            [][0]
    """,
    "sets": """
        print({30, 1, 200, 8}, list({3, 1, 2} | {0}), {1, 2} <= {1, 2, 3})
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script(name):
    assert_agrees(SCRIPTS[name])


def test_the_views_of_a_dict_compare_as_sets():
    assert_values_agree(
        "a, b = {'x': 1}, {'x': 1, 'y': 2}\nkeys = a.keys()",
        [
            *("a.keys() <= b.keys()", "a.items() < b.items()", "keys > b.keys()"),
            *("{'x'} <= keys <= b.keys()", "keys <= ['x']", "a.values() <= b.values()"),
        ],
    )


def test_a_set_has_one_order_wherever_it_is_shown_or_unpacked():
    assert_values_agree(
        "from collections import OrderedDict, deque\ns = {3, 1}\nlow, high = s",
        [
            *("low, high", "'%s' % s", "'%9r|%d' % ([s], 2)", "'%s' % OrderedDict(a=1)"),
            *("'%(a)s' % {'a': 1}", "'%d' % [1]", "'none' % {}", "str(deque([s], 2))"),
        ],
    )


def test_a_function_has_its_name():
    assert_values_agree(
        """
        import functools, statistics
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args):
                print("calling", function.__name__)
                return function(*args)
            return wrapper
        @logged
        def double(x):
            return 2 * x
        class Till:
            @logged
            def add_up2(self):
                return 1
        """,
        [
            *("double(2), double.__name__", "Till().add_up2()", "logged(echo)(1)"),
            "[f.__name__ for f in (min, len, abs, int, print, statistics.mean, lambda: 0)]",
            "getattr(3, '__name__', None)",
        ],
    )


def test_the_special_methods_that_are_passed_as_keys():
    assert_values_agree(
        "prices, names = {'a': 2, 'b': 1}, ['x', 'y']",
        [
            *("sorted(prices, key=prices.__getitem__)", "list(map(names.__getitem__, [1, 0]))"),
            *("list(filter(prices.__contains__, 'abc'))", "names.__len__()"),
            *("prices.__getitem__('c')", "[hasattr(x, '__len__') for x in (1, 'a', {1}, None)]"),
        ],
    )


def test_a_comprehension_may_name_its_variable_as_a_built_in():
    assert_values_agree(
        "def negative(): return -abs(1)",
        [
            "[echo(id) for id in [1, 2]]",
            "{str: len for str, len in [(1, 2)]}, str(1), len('ab'), isinstance('a', str)",
            "{abs for abs in [2]}, negative()",
            "[max for max in [1, 2]], max(3, 4)",
            "[range for range in range(2)], [dict for dict in [1]], dict.fromkeys('a')",
            "[int for int in map(int, '12')], [type for type in [1]], type(1) is int",
        ],
    )
