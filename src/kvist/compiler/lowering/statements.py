"""Statements, one after the other."""

import ast
from dataclasses import replace
from functools import partial

from kvist.compiler.lowering.calls import called_name, lower_call
from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.expressions import condition, listed, raw_value, value
from kvist.compiler.lowering.loops import lower_for, lower_while
from kvist.compiler.lowering.syntax import NeedsPythonError, names_bound, names_read
from kvist.compiler.lowering.terms import Term, spoken
from kvist.language.instructions import (
    CallStep,
    Comparison,
    Condition,
    DoneStep,
    IfBlock,
    SayStep,
    ToolStep,
    walk,
)
from kvist.scripts.syntax import nodes


def lower_script(draft: Draft, script: list[ast.stmt]) -> None:
    """As in a notebook, a final bare value is shown, and so is a final `return`'s."""
    match script:
        case [*start, ast.Return(ast.expr() as shown) as last] | [
            *start,
            ast.Expr(
                ast.Name() | ast.JoinedStr() | ast.Subscript() | ast.Attribute() as shown
            ) as last,
        ]:
            _lower_body(draft, start)
            draft.statement = last
            _say(draft, [value(draft, shown)])
        case _:
            _lower_body(draft, script)


def _lower_body(draft: Draft, statements: list[ast.stmt]) -> None:
    for statement in statements:
        draft.statement = statement
        draft.spend(1)
        _lower(draft, statement)


def _lower(draft: Draft, statement: ast.stmt) -> None:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            pass
        case ast.Expr(ast.Call() as call):
            _call(draft, call)
        case ast.Assign([ast.Name(name)], node) | ast.AnnAssign(
            ast.Name(name), _, ast.expr() as node
        ):
            _assign(draft, name, node)
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(
            values
        ) and not names_bound(*names) & names_read(*values):
            for target, node in zip(names, values, strict=True):
                _lower(draft, ast.copy_location(ast.Assign([target], node), statement))
        case ast.AugAssign(ast.Name(name) as target, operator, node):
            _assign(draft, name, ast.copy_location(ast.BinOp(target, operator, node), statement))
        case ast.If():
            _if(draft, statement)
        case ast.For(orelse=[]):
            lower_for(draft, statement, partial(_lower_body, draft))
        case ast.While(orelse=[]):
            lower_while(draft, statement, partial(_lower_body, draft))
        case ast.Try(
            body, [ast.ExceptHandler(None | ast.Name("Exception")) as handler], orelse, []
        ):
            _try(draft, body, handler, orelse)
        case ast.Return(shown):
            if shown and (term := value(draft, shown)) is not None:
                _say(draft, [term])
            draft.emit(DoneStep())
        case _:
            raise NeedsPythonError


def _assign(draft: Draft, name: str, node: ast.expr) -> None:
    term = raw_value(draft, node, name)
    draft.assign(name, term)
    if term == []:
        draft.empty_lists.add(name)


def _call(draft: Draft, call: ast.Call) -> None:
    match called_name(draft, call), call:
        case "print", ast.Call(_, arguments, []):
            _say(draft, [term for node in arguments for term in (" ", value(draft, node))][1:])
        case ("exit" | "quit", ast.Call(_, [] | [ast.Constant(0)], [])) | (
            None,
            ast.Call(ast.Attribute(ast.Name("sys"), "exit"), [] | [ast.Constant(0)], []),
        ):
            draft.emit(DoneStep())
        case str(name), _:
            lower_call(draft, call, name, None, partial(listed, draft))
        case _:
            value(draft, call)


def _say(draft: Draft, terms: list[Term]) -> None:
    draft.emit(SayStep(spoken(draft.text(terms))))


def _if(draft: Draft, statement: ast.If) -> None:
    yes, no = statement.body, statement.orelse
    test = condition(draft, statement.test, negated=not yes)
    with draft.block() as body:
        _lower_body(draft, yes or no)
    with draft.block() as otherwise:
        _lower_body(draft, no if yes else [])
    if body or otherwise:
        draft.emit(IfBlock(test, body, otherwise))


def _try(
    draft: Draft, body: list[ast.stmt], handler: ast.ExceptHandler, orelse: list[ast.stmt]
) -> None:
    """A `try` around one call, which comes first, is that call's `-> value, error`."""
    if handler.name in names_read(*handler.body):  # line syntax has the error's type in its text
        raise NeedsPythonError
    if any(
        isinstance(node, ast.Subscript | ast.Attribute) for node in nodes(body)
    ):  # may raise too
        raise NeedsPythonError
    bound_before = set(draft.variables)
    with draft.block() as tried:
        _lower_body(draft, body)
    fallible = [step for step in walk(tried) if isinstance(step, ToolStep | CallStep)]
    if len(fallible) != 1 or fallible[0] is not tried[0]:
        raise NeedsPythonError
    call = fallible[0]
    # A failed call binds its target too, where Python would leave the old value.
    if call.target in bound_before:
        raise NeedsPythonError
    error = handler.name or draft.fresh("error")
    draft.emit(replace(call, target=call.target or draft.fresh("result"), error_target=error))
    with draft.block() as succeeded:
        succeeded += tried[1:]
        _lower_body(draft, orelse)
    with draft.block() as failed:
        _lower_body(draft, handler.body)
    test = Condition(((Comparison(f"{{{error}}}", "is not empty"),),))
    draft.emit(IfBlock(test, failed, succeeded))
