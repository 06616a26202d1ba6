"""`for` and `while`, as `each` and `repeat`."""

import ast
from collections.abc import Callable

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.each import each_block
from kvist.compiler.lowering.expressions import collect, condition, listed, raw_value, value
from kvist.compiler.lowering.jumps import jumps_in, straightened
from kvist.compiler.lowering.syntax import NeedsPythonError, names_bound, names_read
from kvist.compiler.lowering.terms import Term, Variable, exact, written
from kvist.errors import BadValueError
from kvist.language.evaluation import holds
from kvist.language.instructions import Condition, IfBlock, RepeatBlock, SetStep

MAX_RANGE = 1000

LowerBody = Callable[[list[ast.stmt]], None]


def lower_while(draft: Draft, loop: ast.While, lower_body: LowerBody) -> None:
    if isinstance(loop.test, ast.Constant) and loop.test.value:
        _repeat(draft, None, *straightened(draft, loop.body), lower_body)
    elif jumps_in(loop.body):
        leave = ast.copy_location(ast.Break(), loop)
        guarded = ast.copy_location(ast.If(loop.test, loop.body, [leave]), loop)
        _repeat(draft, None, *straightened(draft, [guarded]), lower_body)
    else:
        body, _ = straightened(draft, loop.body)
        until = ast.copy_location(ast.UnaryOp(ast.Not(), loop.test), loop.test)
        entered = condition(draft, loop.test)
        if _is_sure(draft, entered):
            _repeat(draft, None, body, until, lower_body)
            return
        with draft.block() as guarded_loop:
            _repeat(draft, None, body, until, lower_body)
        draft.emit(IfBlock(entered, guarded_loop))


def _is_sure(draft: Draft, test: Condition) -> bool:
    """Whether the constants that were just set make the test hold."""
    scope: dict[str, Term] = {}
    for step in reversed(draft.instructions):
        if not isinstance(step, SetStep) or "{" in str(step.value):
            break
        scope = {step.target: step.value} | scope
    try:
        return holds(test, scope)
    except BadValueError:
        return False


def lower_for(draft: Draft, loop: ast.For, lower_body: LowerBody) -> None:
    if not isinstance(loop.target, ast.Name):
        raise NeedsPythonError
    item = loop.target.id
    match loop.iter:
        case ast.Call(ast.Name("range"), [limit], []) if item not in names_read(*loop.body):
            count = _count(draft, limit)
            _repeat(draft, count, *straightened(draft, loop.body), lower_body)
            draft.lost.add(item)
            return
        case ast.Call(ast.Name("range"), bounds, []):
            items = _range(draft, bounds)
        case _:
            items = exact(listed(draft, loop.iter))
    if jumps_in(loop.body):
        raise NeedsPythonError
    body, _ = straightened(draft, loop.body)
    target, element = None, None
    match body:
        case [*start, ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [last], []))] if (
            name not in names_read(*start, last) | names_bound(*start, loop.target)
            and name in draft.empty_lists
            and draft.instructions.count(SetStep(name, [])) == 1
        ):
            draft.instructions.remove(SetStep(name, []))
            body, target, element = start, name, last
    with each_block(draft, item, items, body, target):
        lower_body(body)
        if element:
            collect(draft, element)


def _count(draft: Draft, limit: ast.expr) -> int | str:
    count = raw_value(draft, limit)
    if isinstance(count, Variable) and count.is_answer:  # other numbers may well be negative
        return str(written(count))
    if type(count) is int and 0 <= count <= MAX_RANGE:
        return count
    raise NeedsPythonError


def _range(draft: Draft, bounds: list[ast.expr]) -> Term:
    try:
        numbers = list(range(*(value(draft, bound) for bound in bounds))[: MAX_RANGE + 1])
    except (TypeError, ValueError):
        raise NeedsPythonError from None
    if len(numbers) > MAX_RANGE:
        raise NeedsPythonError
    draft.spend(len(str(numbers)))
    return numbers


def _repeat(
    draft: Draft,
    count: int | str | None,
    body: list[ast.stmt],
    until: ast.expr | None,
    lower_body: LowerBody,
) -> None:
    loop = draft.statement
    while True:  # again if a pass loses or retypes a variable, since the next pass may read it
        lost, variables = {*draft.lost}, dict(draft.variables)
        with draft.block() as instructions:
            lower_body(body)
            draft.statement = loop
            closing = condition(draft, until) if until else None
        if draft.lost == lost and variables.items() <= draft.variables.items():
            break
    draft.emit(RepeatBlock(count, instructions, closing))
