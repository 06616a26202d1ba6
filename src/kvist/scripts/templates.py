"""Building Python's syntax trees from text."""

import ast
from typing import Any

PREFIX = "_kvist_"  # of every name that rewriting adds


def statements(template: str, **parts: Any) -> list[ast.stmt]:
    """A name in capitals stands for its part: a node, a list of nodes, or a constant.

    `$name` is short for a name with the prefix, such as the library's module `_host` in `$host`.
    """
    tree = ast.parse(template.replace("$", PREFIX))
    for node in ast.walk(tree):  # so that each gets the place of the code that it stands for
        vars(node).pop("lineno", None)
    filled: ast.Module = _Filler(parts).visit(tree)
    return filled.body


def expression(template: str, **parts: Any) -> ast.expr:
    [statement] = statements(f"({template},)", **parts)
    assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Tuple)
    return statement.value.elts[0]


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        part = self._parts.get(node.id, node)
        return part if isinstance(part, ast.AST | list) else ast.Constant(part)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id in self._parts:
            return self._parts[node.value.id] or ast.Pass()
        return self.generic_visit(node)
