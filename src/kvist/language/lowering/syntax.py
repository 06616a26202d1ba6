"""Reading Python: the limits, the located errors, and which names a piece of code touches."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from kvist.errors import Problem, ProgramError

MAX_CHARACTERS = 50_000
MAX_DEPTH = 60

NORMALISERS = {"strip", "lower", "upper", "casefold"}


def unsupported(node: ast.AST | None, message: str) -> ProgramError:
    line, column = getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1
    return ProgramError([Problem(line, column, message)])


def quoted(node: ast.AST) -> str:
    """The start of a piece of code, for a message."""
    try:
        return f"`{ast.unparse(node).splitlines()[0][:60]}`"
    except ValueError:  # an f-string or an integer that this Python cannot write
        return "this"


def script_of(code: str) -> list[ast.stmt]:
    """The statements to run, without imports, docstrings or a `def main()` around them."""
    if len(code) > MAX_CHARACTERS:
        raise unsupported(None, f"the code is longer than {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code)
    except SyntaxError as error:
        place = max(error.lineno or 1, 1), max(error.offset or 1, 1)
        raise ProgramError([Problem(*place, error.msg)]) from None
    except ValueError:
        raise unsupported(None, "the code holds characters that are not text") from None
    except (RecursionError, MemoryError):
        raise unsupported(None, "the code is nested too deeply") from None
    level: list[ast.AST] = [module]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise unsupported(level[0], "the code is nested too deeply")
    return _unwrapped(module.body)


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


def nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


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
