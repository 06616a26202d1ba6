"""Expressions. Lowering one emits the calls in it, in Python's order, and gives a term."""

import ast
import string
from functools import partial

from kvist.errors import BadValueError
from kvist.language.lowering.calls import called_name, lower_call, result_name
from kvist.language.lowering.conditions import lower_condition
from kvist.language.lowering.draft import Draft
from kvist.language.lowering.each import each_block
from kvist.language.lowering.syntax import NORMALISERS, quoted, unsupported
from kvist.language.lowering.terms import Term, Variable, kind_of, part_of
from kvist.language.placeholders import is_word
from kvist.language.program import Condition, IfBlock
from kvist.values import to_json


def value(draft: Draft, node: ast.expr, target: str | None = None) -> Term:
    """The term for `node`. If an instruction has to hold it, that binds `target`."""
    inner = partial(value, draft)
    draft.spend(1)
    match node:
        case ast.Constant(str() | int() | float() | None as constant):
            try:
                return to_json(constant)
            except BadValueError as error:
                raise unsupported(node, str(error)) from None
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -inner(number)
        case ast.Name(name):
            if name in draft.only_comparable:
                raise unsupported(node, f"remove .strip() and .lower() from {name}")
            return _variable(draft, node)
        case ast.JoinedStr(parts):
            return draft.text(map(inner, parts))
        case ast.FormattedValue(part, conversion, None) if conversion in (-1, ord("s")):
            return inner(part)
        case ast.FormattedValue():
            raise unsupported(node, "formats such as {x:.2f} are not supported; write {x}")
        case ast.List(items) | ast.Tuple(items):
            return [inner(item) for item in items]
        case ast.Dict(keys, items):
            return {_key(key, node): inner(item) for key, item in zip(keys, items, strict=True)}
        case ast.BinOp(left, ast.Add(), right):
            return _sum(draft, node, inner(left), inner(right))
        case ast.Subscript(whole, ast.Constant(str() | int() as key)) | ast.Attribute(whole, key):
            return _part(node, inner(whole), key)
        case ast.Subscript(whole, ast.UnaryOp(ast.USub(), ast.Constant(int(key)))):
            return _part(node, inner(whole), -key)
        case ast.Call():
            return _call(draft, node, target)
        case ast.IfExp(test, yes, no):
            return _choice(draft, test, yes, no, target or draft.fresh("choice"))
        case ast.Compare() | ast.UnaryOp(ast.Not()):
            yes, no = ast.Constant(True), ast.Constant(False)
            return _choice(draft, node, yes, no, target or draft.fresh("holds"))
        case ast.ListComp(element, [ast.comprehension(ast.Name(item), items, [], 0)]):
            target = target or draft.fresh("results")
            with each_block(draft, item, inner(items), [element], target, leaks=False):
                collect(draft, element)
            return Variable(target, draft.schemas[target])
        case ast.BinOp():
            raise unsupported(node, f"arithmetic is not supported: {quoted(node)}")
    raise unsupported(node, f"{quoted(node)} is not supported")


def collect(draft: Draft, node: ast.expr) -> None:
    """Make `node` the last value that a pass of `each` binds, which is the one it yields."""
    name = draft.fresh("result")
    draft.assign(name, value(draft, node, name))


def condition(draft: Draft, test: ast.expr, negated: bool = False) -> Condition:
    return lower_condition(draft, test, negated, lambda node: comparable(draft, node)[0])


def comparable(draft: Draft, node: ast.expr, target: str | None = None) -> tuple[Term, bool]:
    """The term for `node` but for case and outer spaces, and whether those may differ."""
    match node:
        case ast.Call(ast.Attribute(text, method), [], []) if method in NORMALISERS:
            return comparable(draft, text, target)[0], True
        case ast.Name(name):
            return _variable(draft, node), name in draft.only_comparable
    return value(draft, node, target), False


def _variable(draft: Draft, node: ast.Name) -> Variable:
    if node.id in draft.lost:
        raise unsupported(
            node,
            f"each pass of a for loop has its own {node.id}; use it in the pass that sets it, "
            "or collect the values with .append() as the loop's last line",
        )
    draft.empty_lists.discard(node.id)
    return Variable(node.id, draft.schemas.get(node.id))


def _key(key: ast.expr | None, owner: ast.expr) -> str:
    if isinstance(key, ast.Constant) and isinstance(key.value, str):
        return str(to_json(key.value))
    raise unsupported(key or owner, "the keys of a dict must be plain strings")


def _sum(draft: Draft, node: ast.expr, left: Term, right: Term) -> Term:
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    if "string" in (kind_of(left), kind_of(right)):
        return draft.text([left, right])
    raise unsupported(node, "arithmetic is not supported; to join texts, use an f-string")


def _part(node: ast.expr, whole: Term, key: str | int) -> Term:
    fits = type(key) is int and abs(key) < 10**9 if isinstance(key, int) else _is_field(key)
    if not isinstance(whole, Variable) or not fits:
        raise unsupported(node, f"{quoted(node)} is not supported")
    kind = kind_of(whole)
    # Text may hold an object: an agent's answer does, if it has an output type.
    if kind not in ((None, "object", "string") if isinstance(key, str) else (None, "array")):
        raise unsupported(node, f"{whole.path} is of type {kind}, and has no part {key!r}")
    return part_of(whole, key)


def _is_field(key: str) -> bool:
    return is_word(key) and "." not in key


def _choice(draft: Draft, test: ast.expr, yes: ast.expr, no: ast.expr, name: str) -> Variable:
    holds, branches = condition(draft, test), []
    for node in (yes, no):
        with draft.block() as branch:
            draft.assign(name, value(draft, node, name))
        branches.append(branch)
    draft.emit(IfBlock(holds, *branches))
    return draft.bind(name, draft.schemas[name])


def _call(draft: Draft, call: ast.Call, target: str | None) -> Term:
    inner = partial(value, draft)
    match called_name(draft, call), call:
        case "str", ast.Call(_, [argument], []):
            return draft.text([inner(argument)])
        case "int" | "float" as kind, ast.Call(_, [argument], []):
            # Text becomes a number where a schema or a comparison needs one.
            term = comparable(draft, argument, target)[0]
            if kind == "int" and kind_of(term) == "number":
                raise unsupported(call, "rounding is not supported")
            if isinstance(term, Variable):
                return Variable(term.path, {"type": "integer" if kind == "int" else "number"})
            if kind_of(term) in ("integer", "number"):
                return term
        case "print" | "len" | "range" | "enumerate" | "zip" | "sorted" | "sum", _ if (
            called_name(draft, call) not in draft.functions
        ):
            pass
        case str(name), _:
            return lower_call(draft, call, name, target or result_name(draft, name), inner)
        case None, ast.Call(ast.Attribute(whole, "get"), [ast.Constant(str(key))], []):
            return _part(call, inner(whole), key)
        case None, ast.Call(ast.Attribute(ast.Constant(str(glue)), "join"), [argument], []):
            if not isinstance(items := inner(argument), list):
                raise unsupported(call, "join() is not supported; put the list in an f-string")
            return draft.text([term for item in items for term in (glue, item)][1:])
        case None, ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return _formatted(draft, call, template)
        case None, ast.Call(ast.Attribute(_, method)):
            raise unsupported(call, f"the method .{method}() is not supported here")
    raise unsupported(call, f"{quoted(call)} is not supported")


def _formatted(draft: Draft, call: ast.Call, template: str) -> Term:
    given = {str(n): value(draft, node) for n, node in enumerate(call.args)}
    given |= {str(keyword.arg): value(draft, keyword.value) for keyword in call.keywords}
    terms: list[Term] = []
    unnamed = iter(given)
    try:
        for literal, field, style, conversion in string.Formatter().parse(template):
            if style or conversion:
                raise ValueError(style)
            terms += [literal] if field is None else [literal, given[field or next(unnamed)]]
    except (ValueError, KeyError, StopIteration):
        raise unsupported(call, "this format() is not supported; use an f-string") from None
    return draft.text(terms)
