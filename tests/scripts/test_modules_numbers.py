"""`fractions`, `decimal`, `statistics` and `math` in a script, against CPython."""

import random

import pytest
from scripts.against_cpython import assert_agrees, assert_calls_agree, assert_values_agree

NUMBERS = """
    import collections, decimal, math, operator, statistics
    from decimal import Decimal
    from fractions import Fraction
    def number(given):
        return given if type(given) is not str else (Fraction if "/" in given else Decimal)(given)
"""


def test_generated_fraction_arithmetic():
    rng = random.Random(1)

    def fraction():
        return f"{rng.randint(-9, 9)}/{rng.randint(1, 6)}"

    names = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"
    cases = []
    for _ in range(700):
        pair = [fraction(), rng.choice([fraction(), rng.randint(-3, 3), rng.randint(0, 9) / 4])]
        cases.append((rng.choice(names.split()), *rng.sample(pair, 2)))
    function = "lambda name, a, b: getattr(operator, name)(number(a), number(b))"
    assert_calls_agree(NUMBERS, function, cases)


def test_generated_fraction_conversions():
    rng = random.Random(2)
    values = [rng.choice([rng.uniform(-9, 9), rng.randint(-40, 40) / 8]) for _ in range(150)]
    values += ["".join(rng.choices("1120/.-e_ ", k=rng.randint(1, 4))) for _ in range(250)]
    function = """lambda value, most: (
        it := Fraction(value), str(it), it.limit_denominator(most), round(it), round(it, 1), -it,
        int(it), math.floor(it), math.ceil(it), abs(it), bool(it), divmod(it, 2), float(it),
    )"""
    assert_calls_agree(NUMBERS, function, [(value, rng.randint(1, 99)) for value in values])


def test_fractions_among_other_numbers():
    assert_values_agree(
        NUMBERS,
        [
            "{Fraction(1, 2): 1, Fraction(4, 2): 2}[0.5], {2: 1}[Fraction(2)]",
            "sorted([Fraction(1, 2), 0.25, 1]), sum([Fraction(1, 3)] * 3), max(Fraction(1, 2), 0)",
            "Fraction(Decimal('1.10')), Fraction(1, 2) == Decimal('0.5'), Fraction.from_float(0.5)",
            "Fraction(Fraction(1, 2), 3), f'{Fraction(11, 21)}', '%.2f' % Fraction(1, 3)",
            "math.sqrt(Fraction(1, 4)), math.fsum([Fraction(1, 4)]), math.prod([Fraction(1, 4)])",
            "Fraction(0) or 'none', Fraction(1) < math.inf, Fraction(1) == 'a'",
            "collections.Counter(a=Fraction(1, 2), b=Fraction(2, 3)).most_common(1)",
            "Fraction(1, 0)",
            "Fraction(1.5, 2)",
            "Fraction(1) + Decimal(1)",
            "Fraction(1) < 'a'",
        ],
    )


def test_generated_decimals():
    rng = random.Random(3)
    roundings = ["ROUND_HALF_UP", "ROUND_HALF_EVEN", "ROUND_DOWN", "ROUND_CEILING"]

    def amount():
        return f"{rng.uniform(-2000, 2000):.{rng.randint(0, 4)}f}"

    cases = [(amount(), amount(), rng.choice(roundings)) for _ in range(200)]
    function = """lambda a, b, how: (
        a := Decimal(a), b := Decimal(b), a + b, a * b, a / b, divmod(a, b), a ** 2, round(a, 1),
        a.quantize(Decimal("0.01"), rounding=how), abs(a).sqrt(), a.normalize(), f"{a:>12,.2f}",
    )"""
    assert_calls_agree(NUMBERS, function, cases)


def test_a_decimal_error_keeps_its_kinds():
    assert_agrees("""
        import decimal
        try:
            try:
                decimal.Decimal("12,5")
            except ArithmeticError as error:
                print(error, isinstance(error, decimal.DecimalException))
                raise error
        except decimal.InvalidOperation:
            print("again")
    """)


@pytest.mark.parametrize("kind", ["int", "float", "Decimal", "Fraction"])
def test_generated_statistics(kind):
    rng = random.Random(4)
    value = {
        "int": lambda: rng.randint(0, 9),
        "float": lambda: round(rng.uniform(-1, 99), 2),
        "Decimal": lambda: f"{rng.uniform(0, 9):.{rng.randint(0, 2)}f}",
        "Fraction": lambda: f"{rng.randint(0, 9)}/{rng.randint(1, 4)}",
    }[kind]
    names = "mean fmean median median_low median_high mode multimode quantiles variance pvariance"
    names += " stdev pstdev geometric_mean harmonic_mean"
    cases = [(name, [value() for _ in range(n % 7)]) for name in names.split() for n in range(21)]
    function = "lambda name, data: FUNCTIONS[name](number(one) for one in data)"
    table = ", ".join(f"{name!r}: statistics.{name}" for name in names.split())
    assert_calls_agree(f"{NUMBERS}\n    FUNCTIONS = {{{table}}}", function, cases)


def test_generated_pairs_of_series():
    rng = random.Random(5)
    cases = [[[rng.randint(0, 30) / 10 for _ in range(n % 6)] for _ in "xy"] for n in range(60)]
    function = """lambda x, y: (
        covariance(x, y), correlation(x, y), linear_regression(x, y), fmean(x, y),
        linear_regression(x, y, proportional=True), harmonic_mean(x, y), variance(x, y[0]),
    )"""
    assert_calls_agree("from statistics import *", function, cases)


def test_generated_math():
    rng = random.Random(6)
    names = "sqrt exp log log2 log10 log1p sin cos tan asin acos atan floor ceil degrees"
    table = ", ".join(f"{name!r}: math.{name}" for name in names.split())
    cases = [(name, rng.uniform(-2, 9)) for name in names.split() for _ in range(25)]
    function = f"lambda name, x: {{{table}}}[name](x)"
    assert_calls_agree("import math", function, cases, messages=True)
