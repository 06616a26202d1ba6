"""Lowering statements: assignments, `if`, `try` and loops.

Loops are the hard part. `each` gives every pass a scope of its own, and `repeat` has only one way
out: a test after the last line. So `break` and `continue` are first rewritten as `if`s and such a
closing test, and a `while` that may not run at all is wrapped in an `if`.
"""

import ast
from dataclasses import replace

from kvist.compiler.lowering.builder import Builder, each_block
from kvist.compiler.lowering.expressions import (
    called_name,
    collect,
    condition,
    lower_call,
    operand,
    raw_value,
    value,
)
from kvist.compiler.lowering.syntax import NORMALISERS, NeedsPythonError, names_bound, names_read
from kvist.compiler.lowering.terms import Term, Variable, exact, to_template, to_value
from kvist.errors import BadValueError
from kvist.language import instructions as p
from kvist.language.evaluation import holds
from kvist.scripts.syntax import dotted, nodes

MAX_RANGE = 1000


def lower_script(builder: Builder, script: list[ast.stmt]) -> None:
    """As in a notebook, a final bare value is shown, and so is the value of a final `return`."""
    match script[-1:]:
        case [ast.Return(ast.expr() as shown)]:
            pass
        case [ast.Expr(ast.Name() | ast.JoinedStr() | ast.Subscript() | ast.Attribute() as shown)]:
            pass
        case _:
            _lower_body(builder, script)
            return
    _lower_body(builder, script[:-1])
    builder.statement = script[-1]
    _say(builder, [value(builder, shown)])


def _lower_body(builder: Builder, statements: list[ast.stmt]) -> None:
    for statement in statements:
        builder.statement = statement
        builder.spend(1)
        _lower(builder, statement)


def _lower(builder: Builder, statement: ast.stmt) -> None:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            pass
        case ast.Expr(ast.Call() as call):
            _call(builder, call)
        case ast.Assign([ast.Name(name)], node):
            _assign(builder, name, node)
        case ast.AnnAssign(ast.Name(name), _, ast.expr() as node):
            _assign(builder, name, node)
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
            if len(names) != len(values) or names_bound(*names) & names_read(*values):
                raise NeedsPythonError
            for target, node in zip(names, values, strict=True):
                _lower(builder, ast.copy_location(ast.Assign([target], node), statement))
        case ast.AugAssign(ast.Name(name) as target, operator, node):
            _assign(builder, name, ast.copy_location(ast.BinOp(target, operator, node), statement))
        case ast.If():
            _if(builder, statement)
        case ast.For(orelse=[]):
            _for(builder, statement)
        case ast.While(orelse=[]):
            _while(builder, statement)
        case ast.Try(
            body, [ast.ExceptHandler(None | ast.Name("Exception")) as handler], orelse, []
        ):
            _try(builder, body, handler, orelse)
        case ast.Return(shown):
            if shown and (term := value(builder, shown)) is not None:
                _say(builder, [term])
            builder.emit(p.DoneStep())
        case _:
            raise NeedsPythonError


def _assign(builder: Builder, name: str, node: ast.expr) -> None:
    term = raw_value(builder, node, name)
    builder.assign(name, term)
    if term == []:
        builder.empty_lists.add(name)


def _call(builder: Builder, call: ast.Call) -> None:
    match called_name(builder, call), call:
        case "print", ast.Call(_, arguments, []):
            _say(builder, [term for node in arguments for term in (" ", value(builder, node))][1:])
        case "exit" | "quit", ast.Call(_, [] | [ast.Constant(0)], []):
            builder.emit(p.DoneStep())
        case None, ast.Call(callee, [] | [ast.Constant(0)], []) if dotted(callee) == "sys.exit":
            builder.emit(p.DoneStep())
        case str(name), _:
            lower_call(builder, call, name, None)
        case _:
            value(builder, call)


def _say(builder: Builder, terms: list[Term]) -> None:
    builder.emit(p.SayStep(to_template(builder.text(terms))))


def _if(builder: Builder, statement: ast.If) -> None:
    yes, no = statement.body, statement.orelse
    test = condition(builder, statement.test, negated=not yes)
    with builder.block() as body:
        _lower_body(builder, yes or no)
    with builder.block() as otherwise:
        _lower_body(builder, no if yes else [])
    if body or otherwise:
        builder.emit(p.IfBlock(test, body, otherwise))


def _try(
    builder: Builder, body: list[ast.stmt], handler: ast.ExceptHandler, orelse: list[ast.stmt]
) -> None:
    """A `try` around one call, which comes first, is that call's `-> value, error`."""
    if handler.name in names_read(*handler.body):  # line syntax has the error's type in its text
        raise NeedsPythonError
    if any(isinstance(node, ast.Subscript | ast.Attribute) for node in nodes(body)):
        raise NeedsPythonError  # these may raise too, and line syntax would not catch that
    bound_before = set(builder.variables)
    with builder.block() as tried:
        _lower_body(builder, body)
    fallible = [step for step in p.walk(tried) if isinstance(step, p.ToolStep | p.CallStep)]
    if len(fallible) != 1 or fallible[0] is not tried[0]:
        raise NeedsPythonError
    call = fallible[0]
    # A failed call binds its target too, where Python would leave the old value.
    if call.target in bound_before:
        raise NeedsPythonError
    error = handler.name or builder.fresh("error")
    builder.emit(replace(call, target=call.target or builder.fresh("result"), error_target=error))
    with builder.block() as succeeded:
        succeeded += tried[1:]
        _lower_body(builder, orelse)
    with builder.block() as failed:
        _lower_body(builder, handler.body)
    test = p.Condition(((p.Comparison(f"{{{error}}}", "is not empty"),),))
    builder.emit(p.IfBlock(test, failed, succeeded))


def _while(builder: Builder, loop: ast.While) -> None:
    if isinstance(loop.test, ast.Constant) and loop.test.value:
        _repeat(builder, None, *_structured(builder, loop.body))
    elif _jumps_in(loop.body):
        leave = ast.copy_location(ast.Break(), loop)
        guarded = ast.copy_location(ast.If(loop.test, loop.body, [leave]), loop)
        _repeat(builder, None, *_structured(builder, [guarded]))
    else:
        body, _ = _structured(builder, loop.body)
        until = ast.copy_location(ast.UnaryOp(ast.Not(), loop.test), loop.test)
        entered = condition(builder, loop.test)
        if _is_known_true(builder, entered):
            _repeat(builder, None, body, until)
            return
        with builder.block() as guarded_loop:
            _repeat(builder, None, body, until)
        builder.emit(p.IfBlock(entered, guarded_loop))


def _is_known_true(builder: Builder, test: p.Condition) -> bool:
    """Whether the constants that were just set make the test hold."""
    scope: dict[str, Term] = {}
    for step in reversed(builder.instructions):
        if not isinstance(step, p.SetStep) or "{" in str(step.value):
            break
        scope = {step.target: step.value} | scope
    try:
        return holds(test, scope)
    except BadValueError:
        return False


def _for(builder: Builder, loop: ast.For) -> None:
    if not isinstance(loop.target, ast.Name):
        raise NeedsPythonError
    item = loop.target.id
    match loop.iter:
        case ast.Call(ast.Name("range"), [limit], []) if item not in names_read(*loop.body):
            count = _count(builder, limit)
            _repeat(builder, count, *_structured(builder, loop.body))
            builder.out_of_scope.add(item)
            return
        case ast.Call(ast.Name("range"), bounds, []):
            items = _range(builder, bounds)
        case _:
            items = exact(operand(builder, loop.iter))
    if _jumps_in(loop.body):
        raise NeedsPythonError
    body, _ = _structured(builder, loop.body)
    target, element = None, None
    match body:
        case [*start, ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [last], []))] if (
            name not in names_read(*start, last) | names_bound(*start, loop.target)
            and name in builder.empty_lists
            and builder.instructions.count(p.SetStep(name, [])) == 1
        ):
            builder.instructions.remove(p.SetStep(name, []))
            body, target, element = start, name, last
    with each_block(builder, item, items, body, target, leaks=True):
        _lower_body(builder, body)
        if element:
            collect(builder, element)


def _count(builder: Builder, limit: ast.expr) -> int | str:
    count = raw_value(builder, limit)
    if isinstance(count, Variable) and count.is_answer:  # other numbers may well be negative
        return str(to_value(count))
    if type(count) is int and 0 <= count <= MAX_RANGE:
        return count
    raise NeedsPythonError


def _range(builder: Builder, bounds: list[ast.expr]) -> Term:
    try:
        numbers = list(range(*(value(builder, bound) for bound in bounds))[: MAX_RANGE + 1])
    except (TypeError, ValueError):
        raise NeedsPythonError from None
    if len(numbers) > MAX_RANGE:
        raise NeedsPythonError
    builder.spend(len(str(numbers)))
    return numbers


def _repeat(
    builder: Builder, count: int | str | None, body: list[ast.stmt], until: ast.expr | None
) -> None:
    loop = builder.statement
    while True:  # again if a pass loses or retypes a variable, since the next pass may read it
        out_of_scope, variables = {*builder.out_of_scope}, dict(builder.variables)
        with builder.block() as instructions:
            _lower_body(builder, body)
            builder.statement = loop
            closing = condition(builder, until) if until else None
        if builder.out_of_scope == out_of_scope and variables.items() <= builder.variables.items():
            break
    builder.emit(p.RepeatBlock(count, instructions, closing))


def _jumps_in(statements: list[ast.stmt], kinds: tuple[type, ...] = (ast.Break,)) -> bool:
    """Whether one of these jumps out of the loop that they are the body of."""
    return any(
        isinstance(statement, kinds)
        or (isinstance(statement, ast.If) and _jumps_in(statement.body + statement.orelse, kinds))
        for statement in statements
    )


def _structured(builder: Builder, body: list[ast.stmt]) -> tuple[list[ast.stmt], ast.expr | None]:
    """A loop's body without jumps, and the test that ends the loop after a pass."""
    if not _jumps_in(body):
        return _without_jumps(builder, body, []), None
    for index, statement in enumerate(body):
        if _jumps_in([statement], (ast.Break, ast.Continue)):
            if test := _closing_test(statement, body[index + 1 :]):
                return _without_jumps(builder, body, []), test
            break
    flag = builder.fresh("finished")
    unset, set_ = (ast.parse(f"{flag} = {state}").body[0] for state in (False, True))
    for node in nodes([unset, set_]):
        ast.copy_location(node, body[0])
    test = ast.copy_location(ast.Name(flag, ast.Load()), body[0])
    return [unset, *_without_jumps(builder, body, [set_])], test


def _closing_test(statement: ast.stmt, rest: list[ast.stmt]) -> ast.expr | None:
    """The test that guards the only `break`, if asking it again after the pass gives the same."""
    if not isinstance(statement, ast.If):
        return None
    test, taken, other = statement.test, statement.body, statement.orelse
    if not _jumps_in(taken):
        test = ast.copy_location(ast.UnaryOp(ast.Not(), test), test)
        taken, other = other, taken
    if not taken or not isinstance(taken[-1], ast.Break) or _jumps_in(other + rest):
        return None
    if _jumps_in(taken, (ast.Continue,)) or names_read(test) & names_bound(statement, *rest):
        return None
    return test if _is_pure(test) else None


def _is_pure(test: ast.expr) -> bool:
    """Whether a test calls no tool, agent or person."""
    for node in ast.walk(test):
        match node:
            case ast.Call(ast.Attribute(_, method)) if method in NORMALISERS:
                pass
            case ast.Call(function) if not (
                isinstance(function, ast.Name) and function.id in ("len", "int", "float", "str")
            ):
                return False
    return True


def _without_jumps(
    builder: Builder, body: list[ast.stmt], on_break: list[ast.stmt]
) -> list[ast.stmt]:
    """Move what follows a jump into the branches that do not take it."""
    for index, statement in enumerate(body):
        if not _jumps_in([statement], (ast.Break, ast.Continue)):
            continue
        before, rest = body[:index], body[index + 1 :]
        if not isinstance(statement, ast.If):
            return before + on_break if isinstance(statement, ast.Break) else before
        builder.spend(sum(1 for _ in nodes(body)))
        yes = _without_jumps(builder, statement.body + rest, on_break)
        no = _without_jumps(builder, statement.orelse + rest, on_break)
        return [*before, ast.copy_location(ast.If(statement.test, yes, no), statement)]
    return body
