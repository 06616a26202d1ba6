"""The statements of a script, and which names a piece of code touches."""

import ast

from kvist.scripts.syntax import nodes, tree_of

NORMALISERS = {"strip", "lower", "upper", "casefold"}


class NeedsPythonError(Exception):
    """Line syntax cannot say this."""


def script_of(code: str) -> list[ast.stmt]:
    """The statements to run, without imports or a `def main()` around them."""
    return _unwrapped(tree_of(code).body)


def _unwrapped(statements: list[ast.stmt]) -> list[ast.stmt]:
    script: list[ast.stmt] = []
    for statement in statements:
        match statement:
            case ast.Import() | ast.ImportFrom():
                pass
            case ast.If(
                test=ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])
            ):
                script += statement.body
            case _:
                script.append(statement)
    match script:
        case [ast.FunctionDef() as main] if _is_plain(main):
            return _unwrapped(main.body)
        case [
            *before,
            ast.FunctionDef() as main,
            ast.Expr(ast.Call(ast.Name(called), [], [])),
        ] if _is_plain(main) and called == main.name:
            return before + _unwrapped(main.body)
    return script


def _is_plain(function: ast.FunctionDef) -> bool:
    return not function.decorator_list and not any(ast.iter_child_nodes(function.args))


def names_read(*roots: ast.AST) -> set[str]:
    """The variables that are read. The name of a function that is called is not one."""
    called = {node.func for node in nodes(roots) if isinstance(node, ast.Call)}
    return {
        node.id
        for node in nodes(roots)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node not in called
    }


def names_bound(*roots: ast.AST) -> set[str]:
    return {
        node.id
        for node in nodes(roots)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
