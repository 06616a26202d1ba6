"""Finds what would go wrong in a script, before its first line runs."""

import ast
import builtins
import importlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from functools import cache

from kvist.errors import BadValueError, Problem, ProgramError, nearest, unknown
from kvist.language.checker import check
from kvist.language.program import Program
from kvist.language.schema import UNKNOWN, try_arguments
from kvist.scripts import gaps
from kvist.scripts.functions import Function, file_tools, functions_of
from kvist.scripts.modules import MODULES, PACKAGE, sandbox_name
from kvist.scripts.rewriter import rewrite
from kvist.scripts.sandbox import Returned, Sandbox
from kvist.scripts.syntax import Script, bindings, dotted, own_nodes
from kvist.values import Json, to_json

_BY_HAND = "write what it does in plain Python"
_MOST_HINTS = 50  # each is a search among all the names
_EXCEPTIONS = {
    name
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, BaseException) and "Group" not in name
}


def check_program(program: Program, context: Mapping[str, Json]) -> list[Problem]:
    """Every problem in a program, whether it is line syntax, Python or both."""
    return check(program, context, check_script)


def check_script(
    code: str, context: Mapping[str, Json], scope: Collection[str]
) -> tuple[list[Problem], set[str]]:
    """The problems in `code`, and the variables that it may leave in the scope."""
    functions = functions_of(context)
    try:
        script = Script(code, functions)
        found = [
            *gaps.gaps_in(script, functions),
            *_unknown_names(script, functions, scope),
            *_wrong_calls(script, functions, context),
            *_file_uses(script, functions),
        ]
        problems = [script.problem(node, message) for node, message in found]
        problems += _missing_members(script)
        problems = problems or _refused_syntax(code, functions)
    except ProgramError as error:
        return error.problems, set()
    return problems, script.variables


def missing_functions(code: str, functions: Mapping[str, Function]) -> list[str]:
    """The names that `code` calls, and that are neither its own, nor Python's, nor the app's."""
    try:
        script = Script(code, functions)
    except ProgramError:
        return []
    known = {*functions, *script.variables, *vars(builtins), *gaps.BUILTINS}
    return [name.id for name in script.global_reads if name.id in script.called - known]


def functions_used(code: str, functions: Mapping[str, Function]) -> list[Function]:
    """The tools and agents that a checked script can reach, through `open()` too."""
    script, files = Script(code, functions), file_tools(functions)
    uses: list[tuple[ast.AST, str | None]] = [(name, name.id) for name in script.global_reads]
    uses += [(node, files.get(verb)) for node, verb in gaps.file_uses(script, functions)]
    uses.sort(key=lambda use: getattr(use[0], "lineno", 0))
    is_variable = script.variables - script.called  # such as `now = ...` beside the tool `now`
    names = dict.fromkeys(
        name for _, name in uses if name not in script.own_functions | is_variable
    )
    return [functions[name] for name in names if name and name in functions]


def literal_arguments(code: str, functions: Mapping[str, Function]) -> Iterator[tuple[str, str]]:
    """Each parameter of a tool that a checked script gives a value: a text, or `{code}` for it."""
    script = Script(code, functions)
    for call in script.all(ast.Call):
        name, given = dotted(call.func), {}
        if name in functions and not functions[name].is_agent:
            with suppress(BadValueError):
                keywords = {one.arg: one.value for one in call.keywords if one.arg}
                given = functions[name].arguments(call.args, keywords)
        elif name == "open" or script.path_of(call.func) == "pathlib.Path":
            given = dict(zip(["path"], call.args, strict=False))
        for parameter, node in given.items():
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield parameter, node.value
            elif not isinstance(node, ast.Constant):
                yield parameter, f"{{{ast.get_source_segment(code, node)}}}"


def _unknown_names(
    script: Script, functions: Mapping[str, Function], scope: Collection[str]
) -> Iterator[tuple[ast.AST, str]]:
    given = {*functions, *gaps.BUILTINS, *_EXCEPTIONS}
    first_bound, hints = _first_bound(script), _MOST_HINTS
    loops = [node for node in own_nodes(script.tree.body) if isinstance(node, ast.For | ast.While)]
    in_order = set(own_nodes(script.tree.body)) - set(own_nodes(loops))
    for node in script.global_reads:
        name, is_called = node.id, node in script.callees
        if name in given or (name in scope and not is_called):
            continue
        if name in first_bound:
            if node in in_order and node.lineno < first_bound[name]:
                yield node, f"{name!r} is read before line {first_bound[name]} gives it a value"
        elif name in MODULES:
            yield node, f"unknown name {name!r}; add `import {name}`"
        elif is_called and name in vars(builtins):
            hint = gaps.BUILTIN_HINTS.get(name, "leave it out")
            yield node, f"{name}() is not supported: {hint}"
        elif (hints := hints - 1) < 0:
            yield node, f"unknown name {name!r}"
        elif is_called:
            close = nearest(name, [*functions, *first_bound, *gaps.BUILTINS])
            yield node, unknown("function", name, [close] if close else functions)
        else:
            close = nearest(name, [*scope, *script.bound - {name}, *functions])
            yield node, f"unknown name {name!r}" + (f"; did you mean {close!r}?" if close else "")


def _first_bound(script: Script) -> dict[str, int]:
    """The line of the statement that first binds each global. `+=` needs a value already."""
    added_to = {node.target for node in script.all(ast.AugAssign)}
    lines = {name: 0 for node in script.all(ast.Global) for name in node.names}
    for statement in script.tree.body:
        for name, node in bindings([statement]):
            if node not in added_to:
                lines.setdefault(name, statement.lineno)
    return lines


def _wrong_calls(
    script: Script, functions: Mapping[str, Function], context: Mapping[str, Json]
) -> Iterator[tuple[ast.AST, str]]:
    reads = set(script.global_reads)
    for call in script.all(ast.Call):
        name = dotted(call.func)
        if call.func not in reads or name not in functions or name in script.own_functions:
            continue
        function = functions[name]
        if function.is_agent:
            if not (call.args or call.keywords):
                yield call, f"{name}() needs a prompt that says what to do"
        elif (schema := context["tools"][function.name].get("parameters")) is not None:
            yield from _wrong_arguments(call, function, schema)


def _wrong_arguments(
    call: ast.Call, function: Function, schema: Json
) -> Iterator[tuple[ast.AST, str]]:
    if any(isinstance(one, ast.Starred) for one in call.args):
        return
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    try:
        given = function.arguments([*call.args], keywords)
    except BadValueError as error:
        yield call, str(error)
        return
    values = {name: _static_value(node) for name, node in given.items()}
    faults = try_arguments(values, schema)[1]
    # A misspelt argument is one slip, though it also leaves the right one missing.
    meant = {nearest(one.path[0], one.known) for one in faults if one.known and not one.path[1:]}
    places = {keyword.value: keyword for keyword in call.keywords}
    for fault in faults:
        name = fault.path[0] if fault.path else ""
        is_left_out = name not in given and (name in meant or len(keywords) < len(call.keywords))
        if not is_left_out:
            node = given.get(name, call)
            yield places.get(node, node), f"{function.name}: {fault}"


def _static_value(node: ast.AST) -> Json:
    """A value as far as it is known from the text."""
    match node:
        case ast.List(items) | ast.Tuple(items) if not any(type(n) is ast.Starred for n in items):
            return list(map(_static_value, items))
        case ast.Dict(keys, values) if all(type(getattr(k, "value", 0)) is str for k in keys):
            return {
                _static_value(k): _static_value(v) for k, v in zip(keys, values, strict=True) if k
            }
    try:
        return to_json(ast.literal_eval(node))
    except (ValueError, TypeError, BadValueError):
        return UNKNOWN


def _file_uses(script: Script, functions: Mapping[str, Function]) -> Iterator[tuple[ast.AST, str]]:
    tools = file_tools(functions)
    examples = {"read": "read_file(path)", "write": "write_file(path, text)"}
    for node, verb in gaps.file_uses(script, functions):
        if verb == "binary":
            yield node, "the file tools read and write text; open the file without 'b'"
        elif not tools[verb]:
            example = examples.get(verb, "list_files(path)")
            yield node, f"this needs a tool to {verb} files, such as {example}, and there is none"


def _missing_members(script: Script) -> Iterator[Problem]:
    """The members of modules that CPython lacks, or that the sandbox lacks."""
    uses: list[tuple[ast.AST, str, str]] = [
        (node, script.path_of(node.value), node.attr) for node in script.all(ast.Attribute)
    ]
    for statement in script.all(ast.ImportFrom):
        uses += [(one, statement.module or "", one.name) for one in statement.names]
    for node, module, name in (use for use in uses if use[1] in MODULES):
        if name not in _public_names(module):
            close = nearest(name, _public_names(module))
            hint = f"; did you mean {close!r}?" if close else ""
            yield script.problem(node, f"the module {module} has no {name!r}{hint}")
        elif f"{module}.{name}" in gaps.WITHHELD or name not in _names_in_sandbox(module):
            hints = gaps.MEMBER_HINTS | gaps.WITHHELD
            hint = hints.get(f"{module}.{name}") or hints.get(module, _BY_HAND)
            yield script.problem(node, f"{module}.{name} is not supported: {hint}")


def _public_names(module: str) -> list[str]:
    return [name for name in dir(importlib.import_module(module)) if name[0] != "_"]


@cache
def _names_in_sandbox(module: str) -> frozenset[str]:
    """Monty has no `dir`, so it is asked for each of the names that CPython's module has."""
    code = (
        f"from {PACKAGE} import _host\n"
        "_host.link.wait = lambda _: '[[0, null]]'\n"  # importing `random` asks for a seed
        f"import {sandbox_name(module)} as it\n"
        f"[name for name in {_public_names(module)} if hasattr(it, name)]"
    )
    with closing(Sandbox()) as sandbox:
        stop = sandbox.feed(code)
    assert isinstance(stop, Returned), stop
    return frozenset(stop.value)


def _refused_syntax(code: str, functions: Collection[str]) -> list[Problem]:
    script = rewrite(code, frozenset(functions))
    with closing(Sandbox()) as sandbox:
        if not (refusal := sandbox.refusal(script.code)):
            return []
    message = refusal.message.replace("The monty syntax parser does not yet", "a script does not")
    return [Problem((refusal.place and script.line_at(*refusal.place)) or 1, 1, message)]
