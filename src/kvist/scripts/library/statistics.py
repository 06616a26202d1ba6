"""`statistics`: Monty's for ints and floats, exact sums for other numbers, and a few additions."""

import math
import statistics as _native
from collections import namedtuple
from decimal import Decimal
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library._iterators import each, listed, sorted_
from kvist.scripts.library._objects import operate
from kvist.scripts.library.fractions import Fraction

LinearRegression = namedtuple("LinearRegression", "slope intercept")


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise _native.StatisticsError(message)


def _kind(data: list[Any]) -> Any:
    """The type that a result has."""
    kinds = {type(value) for value in data} - {int, bool}
    kinds -= {Fraction} if kinds == {float, Fraction} else set()
    if len(kinds) > 1 or kinds - {float, Decimal, Fraction}:
        raise TypeError(f"cannot work with {' and '.join([kind.__name__ for kind in kinds])} data")
    return kinds.pop() if kinds else float


def _is_native(data: list[Any]) -> bool:
    return not {type(value) for value in data} & {Decimal, Fraction}


def _as(kind: Any, exact: Any) -> Any:
    return Decimal(exact.numerator) / exact.denominator if kind is Decimal else kind(exact)


def _total(data: list[Any]) -> Any:
    exact: list[Any] = [Fraction(value) for value in data]
    return sum(exact)


def mean(data: Any) -> Any:
    data = listed(data)
    return _native.mean(data) if _is_native(data) else _as(_kind(data), _total(data) / len(data))


def fmean(data: Any, weights: Any = None) -> float:
    data = [float(value) if type(value) is Fraction else value for value in each(data)]
    if weights is None or _host.link.python >= [3, 12]:
        return _native.fmean(data, weights)
    _native.fmean(data, weights := listed(weights))  # for its errors
    return _dot(data, weights) / math.fsum(weights)


def _spread(native: Any, lost: int, finish: Any) -> Any:
    """`lost` is 1 for a sample, and 0 for a whole population."""

    def measure(data: Any, *centre: Any, **named: Any) -> Any:
        data, given = listed(data), [*centre, *named.values(), None][0]
        if _is_native(data) or len(data) <= lost:
            return native(data if len(data) > lost else [], *centre, **named)
        kind, middle = _kind(data), _total(data) / len(data)
        gaps = [Fraction(x) - middle if given is None else x - given for x in data]
        return finish(kind, _total([gap * gap for gap in gaps]) / (len(data) - lost))

    return measure


def _root(kind: Any, square: Any) -> Any:
    """Rounded only once: the last of many more digits than are kept shows if any were cut off."""
    top, bottom = square.as_integer_ratio()
    unit = 10 ** (100 + len(str(bottom)))
    digits = math.isqrt(top * unit**2 // bottom)
    is_cut = digits**2 * bottom != top * unit**2
    root = Fraction(10 * digits + is_cut, 10 * unit)
    if kind is not Decimal:
        return float(root)
    plain = _as(Decimal, square).sqrt() if top else Decimal("0.0")  # for its trailing zeros
    return plain if plain == _as(Decimal, root) else _as(Decimal, root)


variance, pvariance = _spread(_native.variance, 1, _as), _spread(_native.pvariance, 0, _as)
stdev, pstdev = _spread(_native.stdev, 1, _root), _spread(_native.pstdev, 0, _root)


def _middle(data: Any) -> Any:
    _require(data := sorted_(data), "no median for empty data")
    return data[(len(data) - 1) // 2 : len(data) // 2 + 1]


def median(data: Any) -> Any:
    low, *high = _middle(data)
    return (low + high[0]) / 2 if high else low


def median_low(data: Any) -> Any:
    return _middle(data)[0]


def median_high(data: Any) -> Any:
    return _middle(data)[-1]


def quantiles(data: Any, *, n: int = 4, method: str = "exclusive") -> Any:
    _require(n > 0, "n must be at least 1")
    if len(data := sorted_(data)) == 1 and _host.link.python >= [3, 13]:
        return data * (n - 1)
    _require(len(data) > 1, "must have at least two data points")
    if method not in ("exclusive", "inclusive"):
        raise ValueError(f"Unknown method: {method!r}")
    cuts = []
    for step in range(1, n):  # a place among the data, in parts of which n make one
        place = step * (len(data) - 1) if method == "inclusive" else step * (len(data) + 1) - n
        below = min(max(place // n, 0), len(data) - 2)
        beyond = place - below * n
        cuts.append((data[below] * (n - beyond) + data[below + 1] * beyond) / n)
    return cuts


def geometric_mean(data: Any) -> float:
    data = [float(value) if type(value) is Fraction else value for value in data]
    is_sound = data and min(data) > 0
    _require(is_sound, "geometric mean requires a non-empty dataset containing positive numbers")
    return math.exp(_native.fmean([math.log(value) for value in data]))


def harmonic_mean(data: Any, weights: Any = None) -> Any:
    _require(data := listed(data), "harmonic_mean requires at least one data point")
    shares = [1] * len(data) if weights is None else listed(weights)
    _require(len(shares) == len(data), "Number of weights does not match data size")
    is_negative = any(operate("Lt", value, 0) for value in data + shares)
    _require(not is_negative, "harmonic mean does not support negative values")
    if len(data) == 1 and weights is None:
        return data[0]
    pairs = [(share, data[place]) for place, share in enumerate(shares) if share != 0]
    if 0 in [value for _, value in pairs]:
        return 0
    _require(parts := [share / value for share, value in pairs], "Weighted sum must be positive")
    return _as(_kind(parts), _total(shares) / _total(parts))


def _centred(x: Any, y: Any, name: str) -> Any:
    _require(len(x) == len(y), f"{name} requires that both inputs have same number of data points")
    _require(len(x) > 1, f"{name} requires at least two data points")
    means = fmean(x), fmean(y)
    return [value - means[0] for value in x], [value - means[1] for value in y]


def _dot(x: Any, y: Any) -> float:
    return math.fsum([value * y[place] for place, value in enumerate(x)])


def covariance(x: Any, y: Any, /) -> float:
    return _dot(*_centred(x, y, "covariance")) / (len(x) - 1)


def correlation(x: Any, y: Any, /) -> float:
    x, y = _centred(x, y, "correlation")
    _require(scale := math.sqrt(_dot(x, x) * _dot(y, y)), "at least one of the inputs is constant")
    return _dot(x, y) / scale


def linear_regression(x: Any, y: Any, /, *, proportional: bool = False) -> Any:
    centred = _centred(x, y, "linear regression")
    across, up = (x, y) if proportional else centred
    _require(spread := _dot(across, across), "x is constant")
    slope = _dot(across, up) / spread
    return LinearRegression(slope, 0.0 if proportional else fmean(y) - slope * fmean(x))
