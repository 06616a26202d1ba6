"""The `each` block. Its passes have their own scopes, where a Python loop has one for all."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.syntax import NeedsPythonError, names_bound
from kvist.compiler.lowering.terms import Term, Variable, kind_of, schema_of, written
from kvist.language.instructions import EachBlock


@contextmanager
def each_block(
    draft: Draft,
    item: str,
    items: Term,
    body: Sequence[ast.AST],
    target: str | None,
    leaks: bool = True,
) -> Iterator[None]:
    """Emit an `each` around what is lowered inside. In Python, `leaks` leaves `item` bound."""
    if kind_of(items) not in (None, "array", "object"):
        raise NeedsPythonError
    own = names_bound(*body)
    with draft.block() as instructions:
        draft.lost |= own
        draft.bind(Variable(item, schema_of(items).get("items")))
        yield
    draft.lost |= own | ({item} if leaks else set())
    draft.emit(EachBlock(item, written(items), instructions, target=target))
    if target:
        draft.bind(Variable(target, {"type": "array"}))
