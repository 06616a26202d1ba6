"""Names for the variables that the compiler adds to a program."""

from collections.abc import Container
from itertools import chain, count

REUSED = "kvist_"  # how such a name starts if any program may overwrite it
_MOST_KEPT = 10


def fresh_name(hint: str, used: Container[str], scope: Container[str]) -> str:
    """A name like `hint`. `used` has the program's names, and `scope` the session's variables.

    Each would stay in the session, and in the compiler's prompt. So once it has `result` to
    `result_10`, its programs all reuse `kvist_result`.
    """
    if f"{hint}_{_MOST_KEPT}" in scope:
        hint, scope = REUSED + hint, ()
    names = chain([hint], (f"{hint}_{number}" for number in count(2)))
    return next(name for name in names if name not in used and name not in scope)
