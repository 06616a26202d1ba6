"""Expressions. Lowering one emits the calls in it, in Python's order, and gives a term."""

import ast
import string
from dataclasses import replace
from functools import partial

from kvist.compiler.lowering.calls import called_name, lower_call, result_name
from kvist.compiler.lowering.conditions import lower_condition
from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.each import each_block
from kvist.compiler.lowering.syntax import NORMALISERS, NeedsPythonError
from kvist.compiler.lowering.terms import Term, Variable, exact, kind_of, part_of
from kvist.errors import BadValueError
from kvist.language.instructions import Condition, IfBlock
from kvist.language.placeholders import AS_PYTHON, is_word
from kvist.values import to_json


def value(draft: Draft, node: ast.expr, target: str | None = None) -> Term:
    """The term for `node`. If an instruction has to hold it, that binds `target`."""
    return exact(raw_value(draft, node, target))


def raw_value(draft: Draft, node: ast.expr, target: str | None = None) -> Term:
    """As `value`, for a place that can take an answer as it was given."""
    inner = partial(value, draft)
    draft.spend(1)
    match node:
        case ast.Constant(str() | int() | float() | None as constant):
            try:
                return to_json(constant)
            except BadValueError:
                pass
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -inner(number)
        case ast.Name(name) if name not in draft.lost:
            draft.empty_lists.discard(name)
            return draft.variables.get(name) or Variable(name)
        case ast.JoinedStr(parts):
            return draft.text(map(inner, parts))
        case ast.FormattedValue(part, conversion, None) if conversion in (-1, ord("s")):
            return inner(part)
        case ast.List(items):
            return [inner(item) for item in items]
        case ast.Dict(keys, items):
            return {_key(key): inner(item) for key, item in zip(keys, items, strict=True)}
        case ast.BinOp(left, ast.Add(), right):
            return _sum(draft, inner(left), inner(right))
        case ast.Subscript(whole, ast.Constant(str() | int() as key)) | ast.Attribute(whole, key):
            return _part(inner(whole), key)
        case ast.Subscript(whole, ast.UnaryOp(ast.USub(), ast.Constant(int(key)))):
            return _part(inner(whole), -key)
        case ast.Call():
            return _call(draft, node, target)
        case ast.IfExp(test, yes, no):
            return _choice(draft, test, yes, no, target or draft.fresh("choice"))
        case ast.Compare() | ast.UnaryOp(ast.Not()):
            yes, no = ast.Constant(True), ast.Constant(False)
            return _choice(draft, node, yes, no, target or draft.fresh("holds"))
        case ast.ListComp(element, [ast.comprehension(ast.Name(item), items, [], 0)]):
            target = target or draft.fresh("results")
            with each_block(draft, item, listed(draft, items), [element], target, leaks=False):
                collect(draft, element)
            return draft.variables[target]
    raise NeedsPythonError


def listed(draft: Draft, node: ast.expr) -> Term:
    """As `raw_value`, where a tuple does as well as a list. It does not print as one."""
    return raw_value(draft, ast.List(node.elts) if isinstance(node, ast.Tuple) else node)


def collect(draft: Draft, node: ast.expr) -> None:
    """Make `node` the last value that a pass of `each` binds, which is the one it yields."""
    name = draft.fresh("result")
    draft.assign(name, value(draft, node, name))


def condition(draft: Draft, test: ast.expr, negated: bool = False) -> Condition:
    return lower_condition(draft, test, negated, partial(listed, draft))


def _key(key: ast.expr | None) -> str:
    if isinstance(key, ast.Constant) and isinstance(key.value, str):
        return str(to_json(key.value))
    raise NeedsPythonError


def _sum(draft: Draft, left: Term, right: Term) -> Term:
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    if "string" in (kind_of(left), kind_of(right)):
        return draft.text([left, right], as_json=True)  # the other is text too, or Python fails
    raise NeedsPythonError


def _part(whole: Term, key: str | int) -> Term:
    if isinstance(key, str):  # text may hold an object: an agent's answer often does
        fits = is_word(key) and "." not in key and key != AS_PYTHON
        fits &= kind_of(whole) in (None, "object", "string")
    else:
        fits = type(key) is int and abs(key) < 10**9 and kind_of(whole) == "array"
    if not (fits and isinstance(whole, Variable)):
        raise NeedsPythonError
    return part_of(whole, key)


def _choice(draft: Draft, test: ast.expr, yes: ast.expr, no: ast.expr, name: str) -> Variable:
    holds, branches = condition(draft, test), []
    for node in (yes, no):
        with draft.block() as branch:
            draft.assign(name, value(draft, node, name))
        branches.append(branch)
    draft.emit(IfBlock(holds, *branches))
    return draft.bind(draft.variables[name])


def _call(draft: Draft, call: ast.Call, target: str | None) -> Term:
    match called_name(draft, call), call:
        case "str", ast.Call(_, [argument], []):
            return draft.text([value(draft, argument)])
        case "int" | "float" as kind, ast.Call(_, [argument], []):
            schema = {"type": "integer" if kind == "int" else "number"}
            return replace(_raw_answer(draft, argument, target), schema=schema)
        case str(name), _:
            target = target or result_name(draft, name)
            return lower_call(draft, call, name, target, partial(listed, draft))
        case None, ast.Call(ast.Attribute(text, method), [], []) if method in NORMALISERS:
            return _raw_answer(draft, text, target)
        case None, ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return _formatted(draft, call, template)
    raise NeedsPythonError


def _raw_answer(draft: Draft, node: ast.expr, target: str | None) -> Variable:
    term = raw_value(draft, node, target)
    if not (isinstance(term, Variable) and term.is_answer and kind_of(term) == "string"):
        raise NeedsPythonError
    return replace(term, is_raw=True)


def _formatted(draft: Draft, call: ast.Call, template: str) -> Term:
    given = {str(n): value(draft, node) for n, node in enumerate(call.args)}
    given |= {str(keyword.arg): value(draft, keyword.value) for keyword in call.keywords}
    terms: list[Term] = []
    unnamed = iter(given)
    try:
        for literal, field, style, conversion in string.Formatter().parse(template):
            if style or conversion:
                raise NeedsPythonError
            terms += [literal] if field is None else [literal, given[field or next(unnamed)]]
    except (ValueError, KeyError, StopIteration):
        raise NeedsPythonError from None
    return draft.text(terms)
