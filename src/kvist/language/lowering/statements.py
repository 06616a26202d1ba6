"""Statements, one after the other."""

import ast
from dataclasses import replace
from functools import partial

from kvist.language.lowering.calls import called_name, lower_call
from kvist.language.lowering.draft import Draft
from kvist.language.lowering.each import each_block
from kvist.language.lowering.expressions import comparable, condition, value
from kvist.language.lowering.loops import lower_for, lower_while
from kvist.language.lowering.syntax import names_bound, names_read, quoted, unsupported
from kvist.language.lowering.terms import Term, Variable, written
from kvist.language.program import (
    CallStep,
    Comparison,
    Condition,
    DoneStep,
    IfBlock,
    SayStep,
    ToolStep,
    walk,
)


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
        case ast.With():
            raise unsupported(statement, "with and open() are not supported; call a function")
        case ast.FunctionDef():
            raise unsupported(statement, "def is not supported; write the steps one by one")
        case _:
            raise unsupported(statement, f"{quoted(statement)} is not supported")


def _assign(draft: Draft, name: str, node: ast.expr) -> None:
    term, differs = comparable(draft, node, name)
    draft.assign(name, term)
    if differs:
        draft.only_comparable.add(name)
    if term == []:
        draft.empty_lists.add(name)


def _call(draft: Draft, call: ast.Call) -> None:
    match called_name(draft, call), call:
        case "print", _:
            _print(draft, call)
        case ("exit" | "quit", ast.Call(_, [] | [ast.Constant(0)], [])) | (
            None,
            ast.Call(ast.Attribute(ast.Name("sys"), "exit"), [] | [ast.Constant(0)], []),
        ):
            draft.emit(DoneStep())
        case str(name), _:
            lower_call(draft, call, name, None, partial(value, draft))
        case _:
            value(draft, call)


def _print(draft: Draft, call: ast.Call) -> None:
    match call:
        case ast.Call(
            _, [ast.Call(ast.Attribute(ast.Constant("\n"), "join"), [lines], [])], []
        ) if not isinstance(lines, ast.List):
            line = draft.fresh("line")
            with each_block(draft, line, value(draft, lines), [], None):
                _say(draft, [Variable(line)])
        case ast.Call(_, arguments, []):
            _say(draft, [term for node in arguments for term in (" ", value(draft, node))][1:])
        case _:
            raise unsupported(call, "print() takes no keyword arguments")


def _say(draft: Draft, terms: list[Term]) -> None:
    draft.emit(SayStep(written(draft.text(terms))))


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
    bound_before = set(draft.schemas)
    with draft.block() as tried:
        _lower_body(draft, body)
    fallible = [step for step in walk(tried) if isinstance(step, ToolStep | CallStep)]
    if len(fallible) != 1 or fallible[0] is not tried[0]:
        raise draft.error("a try must start with its only call of a function")
    call = fallible[0]
    # A failed call binds its target too, where Python would leave the old value.
    if call.target in bound_before:
        raise draft.error(f"set {call.target} in the except, not before the try")
    error = handler.name or draft.fresh("error")
    draft.emit(replace(call, target=call.target or draft.fresh("result"), error_target=error))
    draft.bind(error, {"type": "string"})
    with draft.block() as succeeded:
        succeeded += tried[1:]
        _lower_body(draft, orelse)
    with draft.block() as failed:
        _lower_body(draft, handler.body)
    test = Condition(((Comparison(f"{{{error}}}", "is not empty"),),))
    draft.emit(IfBlock(test, failed, succeeded))
