"""`break` and `continue`, rewritten as the `if`s and the closing test that a `repeat` has."""

import ast

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.syntax import NORMALISERS, names_bound, names_read
from kvist.scripts.syntax import nodes


def jumps_in(statements: list[ast.stmt], kinds: tuple[type, ...] = (ast.Break,)) -> bool:
    """Whether one of these jumps out of the loop that they are the body of."""
    return any(
        isinstance(statement, kinds)
        or (isinstance(statement, ast.If) and jumps_in(statement.body + statement.orelse, kinds))
        for statement in statements
    )


def straightened(draft: Draft, body: list[ast.stmt]) -> tuple[list[ast.stmt], ast.expr | None]:
    """A loop's body without jumps, and the test that ends the loop after a pass."""
    if not jumps_in(body):
        return _Rewriter(draft, []).rewrite(body), None
    for index, statement in enumerate(body):
        if jumps_in([statement], (ast.Break, ast.Continue)):
            if test := _closing_test(statement, body[index + 1 :]):
                return _Rewriter(draft, []).rewrite(body), test
            break
    flag = draft.fresh("finished")
    unset, set_ = (ast.parse(f"{flag} = {state}").body[0] for state in (False, True))
    for node in nodes([unset, set_]):
        ast.copy_location(node, body[0])
    test = ast.copy_location(ast.Name(flag, ast.Load()), body[0])
    return [unset, *_Rewriter(draft, [set_]).rewrite(body)], test


def _closing_test(statement: ast.stmt, rest: list[ast.stmt]) -> ast.expr | None:
    """The test that guards the only `break`, if asking it again after the pass gives the same."""
    if not isinstance(statement, ast.If):
        return None
    test, taken, other = statement.test, statement.body, statement.orelse
    if not jumps_in(taken):
        test = ast.copy_location(ast.UnaryOp(ast.Not(), test), test)
        taken, other = other, taken
    if not taken or not isinstance(taken[-1], ast.Break) or jumps_in(other + rest):
        return None
    if jumps_in(taken, (ast.Continue,)) or names_read(test) & names_bound(statement, *rest):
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


class _Rewriter:
    def __init__(self, draft: Draft, on_break: list[ast.stmt]) -> None:
        self._draft, self._on_break = draft, on_break

    def rewrite(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Move what follows a jump into the branches that do not take it."""
        for index, statement in enumerate(statements):
            if not jumps_in([statement], (ast.Break, ast.Continue)):
                continue
            before, rest = statements[:index], statements[index + 1 :]
            if not isinstance(statement, ast.If):
                return before + self._on_break if isinstance(statement, ast.Break) else before
            self._draft.spend(sum(1 for _ in nodes(statements)))
            yes, no = self.rewrite(statement.body + rest), self.rewrite(statement.orelse + rest)
            return [*before, ast.copy_location(ast.If(statement.test, yes, no), statement)]
        return statements
