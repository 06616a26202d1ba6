"""Habits of Python that a program has no place for, mended before lowering."""

import ast
from collections.abc import Callable, Mapping

from kvist.engine.compiling.prompt import default_of
from kvist.language.lowering.syntax import names_read, nodes, script_of
from kvist.scripts.functions import Function, functions_of, identifier
from kvist.values import Json

Mend = Callable[[list[ast.stmt]], None]
_TALK = "print", "input"


def mended_script(code: str, context: Mapping[str, Json], *more: Mend) -> str:
    functions, script = functions_of(context), script_of(code)
    if (before := _written(script)) is None:
        return code
    for mend in more:
        mend(script)
    calls = [node for node in nodes(script) if isinstance(node, ast.Call)]
    for call in calls:
        if function := functions.get(name_called(call)):
            _omit_nones(call, function)
    for node in nodes(script):
        if isinstance(node, ast.For):
            _count_from_one(node)
            later = [name_called(call) for call in calls if call.lineno > node.lineno]
            if "input" not in later:  # or the person may be asked to pick by number
                _drop_enumerate(node)
    agents = [name for name, function in functions.items() if function.is_agent]
    for call in calls:
        if name_called(call) in (*_TALK, *agents):
            call.args = [_Plain().visit(argument) for argument in call.args]
    after = _written(script)
    return after if after and after != before else code


def name_called(call: ast.Call) -> str:
    return identifier(ast.unparse(call.func))


def _written(script: list[ast.stmt]) -> str | None:
    try:
        return "\n".join(map(ast.unparse, script))
    except ValueError:  # an f-string or an integer that this Python cannot write
        return None


def _omit_nones(call: ast.Call, function: Function) -> None:
    """A signature shows `= None` for an optional parameter, though its schema may allow no null."""
    optional = [
        name
        for name, parameter in function.parameters.items()
        if not parameter.required and default_of(parameter) is None
    ]
    call.keywords = [
        keyword
        for keyword in call.keywords
        if not (keyword.arg in optional and getattr(keyword.value, "value", ...) is None)
    ]


def _count_from_one(loop: ast.For) -> None:
    """`for i in range(3)`, where `i` is only ever shown, as `{i + 1}`."""
    match loop:
        case ast.For(ast.Name(index), ast.Call(ast.Name("range"), [ast.Constant(int(count))])):
            numbers = _numbering(loop, index)
            if numbers and all(ast.unparse(one.value) == f"{index} + 1" for one in numbers):
                loop.iter = ast.parse(f"range(1, {count + 1})", mode="eval").body
                for number in numbers:
                    number.value = ast.Name(index, ast.Load())


def _drop_enumerate(loop: ast.For) -> None:
    """`for i, item in enumerate(items)`, where `i` is only ever shown."""
    match loop:
        case ast.For(
            ast.Tuple([ast.Name(index), item]), ast.Call(ast.Name("enumerate"), [items, *_])
        ) if (numbers := _numbering(loop, index)) is not None:
            loop.target, loop.iter = item, items
            for text in [node for node in nodes(loop.body) if isinstance(node, ast.JoinedStr)]:
                match text.values:
                    case [first, ast.Constant(str(rest)) as second, *_] if first in numbers:
                        second.value = rest.lstrip(".:) ")
                text.values = [part for part in text.values if part not in numbers]


def _numbering(loop: ast.For, index: str) -> list[ast.FormattedValue] | None:
    """Where `index` stands in the text of a `print` or an `input`. None if it has other uses."""
    numbers = [
        part
        for call in nodes(loop.body)
        if isinstance(call, ast.Call) and name_called(call) in _TALK
        for text in call.args
        if isinstance(text, ast.JoinedStr)
        for part in text.values
        if isinstance(part, ast.FormattedValue) and names_read(part) == {index}
    ]
    uses = {node for node in nodes(loop.body) if isinstance(node, ast.Name) and node.id == index}
    return numbers if uses <= set(nodes(numbers)) else None


class _Plain(ast.NodeTransformer):
    """In what is only read by a person or an agent, a value does as well without its formatting."""

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        if node.format_spec and "%" in ast.unparse(node.format_spec):  # it multiplies by 100
            return node
        return ast.FormattedValue(self.visit(node.value), -1, None)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(ast.Constant(str(glue)), "join"), [items], []) if (
                glue != "\n" and not isinstance(items, ast.List | ast.Tuple | ast.GeneratorExp)
            ):
                return items
        return node
