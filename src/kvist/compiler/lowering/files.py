"""`with open(...)`, which models write out of habit, as calls of the tools for files."""

import ast

from kvist.scripts.functions import Function, file_tools
from kvist.scripts.syntax import nodes


def with_file_tools(script: list[ast.stmt], functions: dict[str, Function]) -> list[ast.stmt]:
    """Rewrite each `with open` that only reads or writes a whole file, if one tool does that."""
    tools = file_tools(functions)
    rewriter = _Rewriter(tools["read"], tools["write"])
    return [rewriter.visit(statement) for statement in script]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, reader: str | None, writer: str | None) -> None:
        self._reader, self._writer = reader, writer

    def visit_With(self, block: ast.With) -> ast.stmt:
        match block:
            case ast.With(
                [ast.withitem(ast.Call(ast.Name("open"), [path, *mode], options), ast.Name(file))],
                [statement],
            ) if all(option.arg == "encoding" for option in options):
                uses = [
                    node
                    for node in nodes([statement])
                    if isinstance(node, ast.Name) and node.id == file
                ]
                if len(uses) == 1 and self._redirect(statement, uses[0], path, mode):
                    return statement
        return block

    def _redirect(
        self, statement: ast.stmt, file: ast.Name, path: ast.expr, mode: list[ast.expr]
    ) -> bool:
        """Turn the statement's `file.read()` or `file.write(text)` into the tool's call."""
        if not isinstance(statement, ast.Expr | ast.Assign):
            return False
        for call in ast.walk(statement):
            if not (isinstance(call, ast.Call) and getattr(call.func, "value", None) is file):
                continue
            match call, mode:
                case ast.Call(ast.Attribute(_, "read"), [], []), [] | [ast.Constant("r")]:
                    tool = self._reader
                case ast.Call(ast.Attribute(_, "write"), [_], []), [ast.Constant("w")]:
                    tool = self._writer
                case _:
                    tool = None
            if tool:
                call.func = ast.copy_location(ast.Name(tool, ast.Load()), call)
                call.args.insert(0, path)
                return True
        return False
