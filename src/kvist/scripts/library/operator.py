"""`operator`."""

from functools import partial, reduce
from typing import Any

from kvist.scripts.library import _objects

lt, le, gt, ge, add, sub, mul, truediv = [
    partial(_objects.operate, name)
    for name in ("Lt", "LtE", "Gt", "GtE", "Add", "Sub", "Mult", "Div")
]
eq, ne, is_, is_not, floordiv, mod, pow, and_, or_, xor, lshift, rshift = [
    eval(f"lambda a, b, /: a {sign} b")
    for sign in ("==", "!=", "is", "is not", "//", "%", "**", "&", "|", "^", "<<", ">>")
]
neg, pos, invert = [eval(f"lambda a, /: {sign}a") for sign in "-+~"]
abs, concat, truth, getitem = eval("abs", {}), add, _objects.truth, _objects.item


def not_(a: Any, /) -> bool:
    return not truth(a)


def contains(a: Any, b: Any, /) -> bool:
    return b in a


def itemgetter(key: Any, /, *others: Any) -> Any:
    if others:
        return lambda whole: tuple([getitem(whole, one) for one in (key, *others)])
    return lambda whole: getitem(whole, key)


def attrgetter(path: str, /, *others: str) -> Any:
    if others:
        return lambda owner: tuple([attrgetter(one)(owner) for one in (path, *others)])
    return lambda owner: reduce(_objects.get, path.split("."), owner)


def methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda owner: _objects.get(owner, name)(*args, **kwargs)
