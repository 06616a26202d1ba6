"""`fractions`."""

import math
import re
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library._objects import ClassMethod, Property

_DIGITS = r"\d+(?:_\d+)*"
_TEXT = re.compile(
    rf"([-+]?)(?=\.?\d)({_DIGITS})?(?:/({_DIGITS})|(?:\.({_DIGITS})?)?(?:[eE]([-+]?{_DIGITS}))?)"
)


def _comparison(test: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if not isinstance(other, (int, float, Fraction)) and type(other).__name__ != "Decimal":
            return NotImplemented
        if isinstance(other, float) and not math.isfinite(other):
            return test(0, other)
        top, bottom = other.as_integer_ratio()
        return test(self.numerator * bottom, top * self.denominator)

    return compare


def _ratio(value: Any) -> Any:
    if isinstance(value, (int, float, Fraction)) or type(value).__name__ == "Decimal":
        return value.as_integer_ratio()
    if not isinstance(value, str):
        raise TypeError("argument should be a string or a Rational instance")
    if not (found := _TEXT.fullmatch(value.strip())):
        raise ValueError(f"Invalid literal for Fraction: {value!r}")
    sign, whole, under, places, power = [(part or "").replace("_", "") for part in found.groups()]
    shift = int(power or 0) - len(places)
    return int(sign + whole + places) * 10 ** max(shift, 0), int(under or 10 ** max(-shift, 0))


class Fraction:
    def __init__(self, numerator: Any = 0, denominator: Any = None) -> None:
        if denominator is None:
            top, bottom = _ratio(numerator)
        elif type(numerator) is int and type(denominator) is int:
            top, bottom = numerator, denominator
        elif isinstance(numerator, (int, Fraction)) and isinstance(denominator, (int, Fraction)):
            (a, b), (c, d) = _ratio(numerator), _ratio(denominator)
            top, bottom = a * d, b * c
        else:
            raise TypeError("both arguments should be Rational instances")
        if not bottom:
            raise ZeroDivisionError(f"Fraction({top}, 0)")
        common = math.gcd(top, bottom) * (1 if bottom > 0 else -1)
        self.numerator: int = top // common
        self.denominator: int = bottom // common

    from_float = ClassMethod(lambda kind, value: kind(value))
    from_decimal = from_float
    real = Property(lambda self: self)
    imag = 0
    __eq__ = _comparison(lambda a, b: a == b)
    __lt__ = _comparison(lambda a, b: a < b)
    __le__ = _comparison(lambda a, b: a <= b)
    __gt__ = _comparison(lambda a, b: a > b)
    __ge__ = _comparison(lambda a, b: a >= b)

    def __pow__(self, power: Any) -> Any:
        if not isinstance(power, (int, Fraction)) or power != int(power):
            return float(self) ** (float(power) if type(power) is Fraction else power)
        top, bottom = self.as_integer_ratio()[:: 1 if int(power) >= 0 else -1]
        return Fraction(top ** abs(int(power)), bottom ** abs(int(power)))

    def __rpow__(self, base: Any) -> Any:
        if self.denominator == 1 and self.numerator >= 0:
            return base**self.numerator
        return (Fraction(base) if isinstance(base, int) else base) ** (
            self.numerator if self.denominator == 1 else float(self)
        )

    def __neg__(self) -> "Fraction":
        return Fraction(-self.numerator, self.denominator)

    def __pos__(self) -> "Fraction":
        return self

    def __abs__(self) -> "Fraction":
        return Fraction(abs(self.numerator), self.denominator)

    def __bool__(self) -> bool:
        return self.numerator != 0

    def __float__(self) -> float:
        return self.numerator / self.denominator

    def __floor__(self) -> int:
        return self.numerator // self.denominator

    def __ceil__(self) -> int:
        return -(-self.numerator // self.denominator)

    def __int__(self) -> int:
        return self.__ceil__() if self.numerator < 0 else self.__floor__()

    __trunc__ = __int__

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is not None:
            unit = Fraction(10) ** -ndigits
            return round(self / unit) * unit
        above, is_inexact = divmod(2 * self.numerator + self.denominator, 2 * self.denominator)
        return above if is_inexact else above - above % 2

    def __hash__(self) -> int:
        """Equal numbers must be one key in a dict."""
        if self.denominator == 1:
            return hash(self.numerator)
        return hash(float(self) if abs(int(self)) < 2**53 else self.as_integer_ratio())

    def __repr__(self) -> str:
        return f"Fraction({self.numerator}, {self.denominator})"

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}".removesuffix("/1")

    def __format__(self, spec: str) -> str:
        if _host.link.python >= [3, 12]:
            raise NotImplementedError("a Fraction takes no format; format its float() or str()")
        raise TypeError("unsupported format string passed to Fraction.__format__")

    def as_integer_ratio(self) -> tuple[int, int]:
        return self.numerator, self.denominator

    def limit_denominator(self: Any, max_denominator: int = 1_000_000) -> Any:
        """The best is the last convergent that fits, or the furthest step towards the next."""
        if max_denominator < 1:
            raise ValueError("max_denominator should be at least 1")
        older, last, (top, bottom) = (0, 1), (1, 0), self.as_integer_ratio()
        while bottom and older[1] + top // bottom * last[1] <= max_denominator:
            steps, top, bottom = top // bottom, bottom, top % bottom
            older, last = last, (older[0] + steps * last[0], older[1] + steps * last[1])
        steps = (max_denominator - older[1]) // last[1]
        best, other = Fraction(*last), Fraction(*[older[n] + steps * last[n] for n in (0, 1)])
        return other if (abs(other - self) - abs(best - self)).numerator < 0 else best


def _add_operator(name: str, inexact: Any, exact: Any) -> None:
    """A method and its mirror. `exact` gets both numerators over one denominator, and that."""

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, (float, complex)) or isinstance(right, (float, complex)):
            return inexact(*[float(one) if type(one) is Fraction else one for one in (left, right)])
        if not (isinstance(left, (int, Fraction)) and isinstance(right, (int, Fraction))):
            return NotImplemented
        (a, b), (c, d) = left.as_integer_ratio(), right.as_integer_ratio()
        return exact(a * d, c * b, b * d)

    setattr(Fraction, f"__{name}__", apply)
    setattr(Fraction, f"__r{name}__", lambda right, left: apply(left, right))


_add_operator("add", lambda a, b: a + b, lambda a, b, under: Fraction(a + b, under))
_add_operator("sub", lambda a, b: a - b, lambda a, b, under: Fraction(a - b, under))
_add_operator("mul", lambda a, b: a * b, lambda a, b, under: Fraction(a * b, under**2))
_add_operator("mod", lambda a, b: a % b, lambda a, b, under: Fraction(a % b, under))
_add_operator("truediv", lambda a, b: a / b, lambda a, b, _: Fraction(a, b))
_add_operator("floordiv", lambda a, b: a // b, lambda a, b, _: a // b)
_add_operator("divmod", divmod, lambda a, b, under: (a // b, Fraction(a % b, under)))
