"""`math`: Monty's, which takes no `Fraction` for a float."""

import math as _native
from typing import Any

from kvist.scripts.library import _errors, _host

if (_host.link.python or []) < [3, 14]:
    _errors.reword(
        "expected a", "expected a(?: .* input| number in|rgument value).*", "math domain error"
    )


def _real(function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError:
            return function(*map(_float, args), **kwargs)

    return call


def _float(value: Any) -> Any:
    return float(value) if hasattr(value, "__float__") else value


sqrt, exp, pow, fabs = map(_real, [_native.sqrt, _native.exp, _native.pow, _native.fabs])
log, log2, log10 = map(_real, [_native.log, _native.log2, _native.log10])
sin, cos, tan, hypot = map(_real, [_native.sin, _native.cos, _native.tan, _native.hypot])
isclose, isfinite, isnan = map(_real, [_native.isclose, _native.isfinite, _native.isnan])


def fsum(seq: Any, /) -> float:
    return _native.fsum([_float(value) for value in seq])
