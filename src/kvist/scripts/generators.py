"""Rewriting a function with `yield`, which Monty lacks.

Its body becomes an inner function that returns at each `yield`, and notes in `at` which one that
was. The next call finds its way back there: while `at` is set, every statement is skipped but those
around that `yield`, and their tests are not made again. The function's variables live outside it.
"""

import ast
from itertools import count, groupby

from kvist.scripts.syntax import PREFIX, bindings, declared, expression, statements, yields

_FUNCTION = """
$at = 0
if False:
    DEFINITIONS
def $advance():
    DECLARATIONS
    BODY
    return []
return $iterators.Generator($advance)
"""
_YIELD = """
if $at:
    $at = 0
else:
    $item = [VALUE]
    $at = NUMBER
    return $item
"""
_FOR = """
if not $at:
    ITERATOR = $iterators.iter_(ITEMS)
while $at in INSIDE if $at else ($item := $iterators.step(ITERATOR)):
    if not $at:
        TARGET = $item[0]
    BODY
else:
    OTHERWISE
"""
_WITH = """
MANAGER = VALUE
TARGET = MANAGER.__enter__()
try:
    BODY
finally:
    MANAGER.__exit__(None, None, None)
"""


def body_without_yield(function: ast.FunctionDef) -> list[ast.stmt]:
    outer = declared(function.body, ast.Global), declared(function.body, ast.Nonlocal)
    body = _Resumable(function.body).block(function.body)
    parameters = {one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)}
    own = {name for name, _ in bindings(body)} - outer[0] - outer[1] - parameters
    declarations: list[ast.stmt] = [ast.Nonlocal(sorted(own | parameters | outer[1]))]
    return statements(
        _FUNCTION,
        DEFINITIONS=statements(" = ".join([*sorted(own), "None"])),
        DECLARATIONS=declarations + ([ast.Global(sorted(outer[0]))] if outer[0] else []),
        BODY=body,
    )


class _Resumable:
    def __init__(self, body: list[ast.stmt]) -> None:
        self._numbers = {node: number for number, node in enumerate(yields(body), 1)}
        self._names = count()

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for has_yield, run in groupby(body, lambda statement: bool(yields([statement]))):
            if not has_yield:
                plain = [_Returns().visit(statement) for statement in run]
                block += statements("if not $at:\n BODY", BODY=plain)
                continue
            for statement in run:
                inside = self._inside([statement])
                body = [ast.copy_location(one, statement) for one in self._statement(statement)]
                block += statements("if not $at or $at in INSIDE:\n BODY", INSIDE=inside, BODY=body)
        return block

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        match statement:
            case ast.Expr(ast.Yield(value) as node):
                return statements(_YIELD, VALUE=value, NUMBER=self._numbers[node])
            case ast.Expr(ast.YieldFrom(items) as node):
                [loop] = statements("for $one in ITEMS:\n yield $one", ITEMS=items)
                self._numbers[yields([loop])[0]] = self._numbers[node]
                return self._statement(loop)
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                inside = self._inside(body)
                test = expression("$at in INSIDE if $at else TEST", INSIDE=inside, TEST=test)
                return [type(statement)(test, self.block(body), self.block(otherwise))]
            case ast.For(target, items, body, otherwise):
                return statements(
                    _FOR,
                    ITERATOR=self._variable(),
                    ITEMS=items,
                    INSIDE=self._inside(body),
                    TARGET=target,
                    BODY=self.block(body),
                    OTHERWISE=self.block(otherwise),
                )
            case ast.With([ast.withitem(value, target), *others], body):
                body = [ast.With(others, body)] if others else body
                parts = {"MANAGER": self._variable(), "TARGET": target or self._variable()}
                return self.block(statements(_WITH, VALUE=value, BODY=body, **parts))
        assert isinstance(statement, ast.Try)
        return [self._try(statement)]

    def _try(self, statement: ast.Try) -> ast.Try:
        """The way back into a handler is to raise its exception again."""
        body = self.block(statement.body)
        for handler in statement.handlers:
            saved, inside = self._variable(), self._inside(handler.body)
            body[:0] = statements("if $at in INSIDE:\n raise SAVED", INSIDE=inside, SAVED=saved)
            saving = statements(f"SAVED = {handler.name}", SAVED=saved)
            handler.body = saving + self.block(handler.body)
        closing = self.block(statement.finalbody)
        return ast.Try(body, statement.handlers, self.block(statement.orelse), closing)

    def _inside(self, body: list[ast.stmt]) -> tuple[int, ...]:
        return tuple(self._numbers[node] for node in yields(body))

    def _variable(self) -> ast.Name:
        return ast.Name(f"{PREFIX}kept{next(self._names)}", ast.Store())


class _Returns(ast.NodeTransformer):
    """`return` ends the generator. Declarations move to the top of the inner function."""

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        match node:
            case ast.FunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Global() | ast.Nonlocal():
                return ast.Pass()
            case ast.Return(value):
                return ast.copy_location(statements("return [VALUE][1:]", VALUE=value)[0], node)
        return self.generic_visit(node)
