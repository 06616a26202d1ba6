"""Lowering expressions, calls and tests.

Line syntax has no nested expressions. So lowering one emits an instruction for each call in it, in
the order that Python would make them, and returns a term that stands for the value.
"""

import ast
import itertools
import re
import string
from dataclasses import dataclass, replace
from functools import partial

from kvist.compiler.lowering.builder import Builder, each_block
from kvist.compiler.lowering.syntax import NORMALISERS, NeedsPythonError
from kvist.compiler.lowering.terms import (
    NUMBERS,
    Term,
    Text,
    Variable,
    exact,
    kind_of,
    part_of,
    to_template,
    to_value,
)
from kvist.errors import BadValueError
from kvist.language import instructions as p
from kvist.language.evaluation import ORDERINGS
from kvist.language.placeholders import AS_PYTHON, is_word
from kvist.scripts.functions import Function, prompt_lines
from kvist.scripts.syntax import dotted
from kvist.values import Json, to_json

MAX_COMPARISONS = 100

_Alternatives = list[tuple[p.Comparison, ...]]

_COMPARATORS: dict[type, p.Comparator] = {
    ast.Eq: "is",
    ast.NotEq: "is not",
    ast.Lt: "<",
    ast.Gt: ">",
    ast.LtE: "<=",
    ast.GtE: ">=",
}
_PAIRS: dict[p.Comparator, p.Comparator] = {
    "is": "is not",
    "contains": "does not contain",
    "is empty": "is not empty",
    "<": ">=",
    ">": "<=",
}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}


def value(builder: Builder, node: ast.expr, target: str | None = None) -> Term:
    """Lower `node` to a term. If that takes an instruction, the instruction binds `target`."""
    return exact(raw_value(builder, node, target))


def raw_value(builder: Builder, node: ast.expr, target: str | None = None) -> Term:
    """Like `value`, but the term may be a raw answer (see `Variable`)."""
    inner = partial(value, builder)
    builder.spend(1)
    match node:
        case ast.Constant(str() | int() | float() | None as constant):
            try:
                return to_json(constant)
            except BadValueError:
                pass
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -inner(number)
        case ast.Name(name) if name not in builder.out_of_scope:
            builder.empty_lists.discard(name)
            return builder.variables.get(name) or Variable(name)
        case ast.JoinedStr(parts):
            return builder.text(map(inner, parts))
        case ast.FormattedValue(part, conversion, None) if conversion in (-1, ord("s")):
            return inner(part)
        case ast.List(items):
            return [inner(item) for item in items]
        case ast.Dict(keys, items):
            return {_key(key): inner(item) for key, item in zip(keys, items, strict=True)}
        case ast.BinOp(left, ast.Add(), right):
            return _sum(builder, inner(left), inner(right))
        case ast.Subscript(whole, ast.Constant(str() | int() as key)) | ast.Attribute(whole, key):
            return _part(inner(whole), key)
        case ast.Subscript(whole, ast.UnaryOp(ast.USub(), ast.Constant(int(key)))):
            return _part(inner(whole), -key)
        case ast.Call():
            return _call(builder, node, target)
        case ast.IfExp(test, yes, no):
            return _conditional(builder, test, yes, no, target or builder.fresh("choice"))
        case ast.Compare() | ast.UnaryOp(ast.Not()):
            yes, no = ast.Constant(True), ast.Constant(False)
            return _conditional(builder, node, yes, no, target or builder.fresh("holds"))
        case ast.ListComp(element, [ast.comprehension(ast.Name(item), items, [], 0)]):
            target = target or builder.fresh("results")
            with each_block(builder, item, operand(builder, items), [element], target, leaks=False):
                collect(builder, element)
            return builder.variables[target]
    raise NeedsPythonError


def operand(builder: Builder, node: ast.expr) -> Term:
    """Like `raw_value`, but take a tuple as a list. That is safe only where it is not printed."""
    return raw_value(builder, ast.List(node.elts) if isinstance(node, ast.Tuple) else node)


def collect(builder: Builder, node: ast.expr) -> None:
    """Make `node` the last value that a pass of `each` binds, which is the one it yields."""
    name = builder.fresh("result")
    builder.assign(name, value(builder, node, name))


def _key(key: ast.expr | None) -> str:
    if isinstance(key, ast.Constant) and isinstance(key.value, str):
        return str(to_json(key.value))
    raise NeedsPythonError


def _sum(builder: Builder, left: Term, right: Term) -> Term:
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    for text, other in (left, right), (right, left):
        # Beside written words, a value of unknown type is meant as text. Beside data it may be a
        # number, and the script must then fail as Python does.
        is_worded = isinstance(text, str | Text) and kind_of(other) is None
        if is_worded or kind_of(text) == kind_of(other) == "string":
            return builder.text([left, right], as_json=True)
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


def _conditional(
    builder: Builder, test: ast.expr, yes: ast.expr, no: ast.expr, name: str
) -> Variable:
    holds, branches = condition(builder, test), []
    for node in (yes, no):
        with builder.block() as branch:
            builder.assign(name, value(builder, node, name))
        branches.append(branch)
    builder.emit(p.IfBlock(holds, *branches))
    return builder.bind(builder.variables[name])


def _call(builder: Builder, call: ast.Call, target: str | None) -> Term:
    match called_name(builder, call), call:
        case "str", ast.Call(_, [argument], []):
            return builder.text([value(builder, argument)])
        case "int" | "float" as kind, ast.Call(_, [argument], []):
            schema = {"type": "integer" if kind == "int" else "number"}
            return replace(_raw_answer(builder, argument, target), schema=schema)
        case str(name), _:
            target = target or _result_name(builder, name)
            return lower_call(builder, call, name, target)
        case None, ast.Call(ast.Attribute(text, method), [], []) if method in NORMALISERS:
            return _raw_answer(builder, text, target)
        case None, ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return _formatted(builder, call, template)
    raise NeedsPythonError


def _raw_answer(builder: Builder, node: ast.expr, target: str | None) -> Variable:
    term = raw_value(builder, node, target)
    if not (isinstance(term, Variable) and term.is_answer and kind_of(term) == "string"):
        raise NeedsPythonError
    return replace(term, is_raw=True)


def _formatted(builder: Builder, call: ast.Call, template: str) -> Term:
    given = {str(n): value(builder, node) for n, node in enumerate(call.args)}
    given |= {str(keyword.arg): value(builder, keyword.value) for keyword in call.keywords}
    terms: list[Term] = []
    unnamed = iter(given)
    try:
        for literal, field, style, conversion in string.Formatter().parse(template):
            if style or conversion:
                raise NeedsPythonError
            terms += [literal] if field is None else [literal, given[field or next(unnamed)]]
    except (ValueError, KeyError, StopIteration):
        raise NeedsPythonError from None
    return builder.text(terms)


def called_name(builder: Builder, call: ast.Call) -> str | None:
    """The name of what is called, or None for a method. `a.b()` may be the tool `a.b`."""
    name = dotted(call.func).replace(".", "_")
    return name if isinstance(call.func, ast.Name) or name in builder.functions else None


def _result_name(builder: Builder, name: str) -> str:
    """A variable for a result that the code does not name: `get_price` gives `price`."""
    if name == "input":
        return builder.fresh("answer")
    if name in builder.functions and builder.functions[name].is_agent:
        return builder.fresh(f"{name}_reply")
    noun = re.fullmatch(r"(?:get|find|fetch|read|load|list|look_?up)_([a-z]\w*)", name)
    return builder.fresh(noun[1] if noun else f"{name}_result")


def lower_call(builder: Builder, call: ast.Call, name: str, target: str | None) -> Variable | None:
    """Emit the instruction for a call of `input`, a tool or an agent."""

    def text(node: ast.expr) -> Term:
        return exact(operand(builder, node))

    function = builder.functions.get(name)
    keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if name == "input" and not keywords and len(call.args) <= 1:
        question = builder.text(map(text, call.args)) or "Your answer?"
        builder.emit(p.AskStep(to_template(question).strip(), target))
        return (
            builder.bind(Variable(target, {"type": "string"}, is_answer=True)) if target else None
        )
    if function is None or "" in keywords:
        raise NeedsPythonError
    if function.is_agent:
        args = list(map(text, call.args))
        lines = prompt_lines(args, {key: text(node) for key, node in keywords.items()})
        if not lines:
            raise NeedsPythonError
        prompt = builder.text([term for line in lines for term in ("\n", *line)][1:], as_json=True)
        builder.emit(p.CallStep(function.name, to_template(prompt), target))
    else:
        arguments = _tool_arguments(builder, function, call.args, keywords)
        builder.emit(p.ToolStep(function.name, arguments, target))
    is_answer = function.is_agent and function.returns == {"type": "string"}
    return builder.bind(Variable(target, function.returns, is_answer)) if target else None


def _tool_arguments(
    builder: Builder, function: Function, args: list[ast.expr], keywords: dict[str, ast.expr]
) -> dict[str, Json]:
    try:
        given = function.arguments(args, keywords)
        terms = {name: operand(builder, node) for name, node in given.items()}
    except BadValueError:
        raise NeedsPythonError from None
    kinds = {one.name: kind_of(Variable("", one.schema)) for one in function.parameters.values()}
    for name, term in terms.items():
        # The call itself reads text as a number, where the parameter is one.
        if not (kind_of(term) in NUMBERS and kinds.get(name) in NUMBERS):
            exact(term)
    return {name: to_value(term) for name, term in terms.items()}


def condition(builder: Builder, test: ast.expr, negated: bool = False) -> p.Condition:
    """Lower a test. A `Condition` has no `not` or brackets, so it is put in disjunctive form."""
    return p.Condition(tuple(_ConditionBuilder(builder).alternatives(test, negated)))


def _is_answer(term: Term) -> bool:
    return isinstance(term, Variable) and term.is_answer


@dataclass
class _ConditionBuilder:
    builder: Builder

    def alternatives(self, test: ast.expr, negated: bool) -> _Alternatives:
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return self.alternatives(inner, not negated)
            case ast.BoolOp(operator, [first, *others]):
                parts = [self.alternatives(first, negated)]
                emitted = len(self.builder.instructions)
                parts += [self.alternatives(other, negated) for other in others]
                if len(self.builder.instructions) > emitted:
                    raise NeedsPythonError  # Python might not make that call
                return self._combined(parts, every=isinstance(operator, ast.And) != negated)
            case ast.Compare(left, [operator], [right]):
                return self._comparison(left, operator, right, negated)
            case ast.Compare(left, [first, second], [ast.Name() as middle, right]):
                halves: list[ast.expr] = [
                    ast.Compare(left, [first], [middle]),
                    ast.Compare(middle, [second], [right]),
                ]
                return self.alternatives(ast.BoolOp(ast.And(), halves), negated)
            case ast.Compare():
                raise NeedsPythonError
            case ast.Call(ast.Name("len"), [sized], []):
                return self._not_empty(operand(self.builder, sized), negated)
        return self._truthy(operand(self.builder, test), negated)

    def _truthy(self, term: Term, negated: bool) -> _Alternatives:
        if kind_of(term) == "boolean":
            return self._single(term, "is", True, negated)
        if kind_of(term) in NUMBERS:
            return self._single(term, "is not", 0, negated)
        return self._not_empty(term, negated)

    def _not_empty(self, term: Term, negated: bool) -> _Alternatives:
        if not (kind_of(term) in ("array", "object") or _is_answer(term)):
            raise NeedsPythonError  # to line syntax, a text of spaces is empty
        return self._single(term, "is not empty", None, negated)

    def _comparison(
        self, left: ast.expr, operator: ast.cmpop, right: ast.expr, negated: bool
    ) -> _Alternatives:
        match left, operator, right:
            case ast.Call(ast.Name("len")), ast.Gt() | ast.NotEq(), ast.Constant(0):
                return self.alternatives(left, negated)
            case ast.Call(ast.Name("len")), ast.GtE(), ast.Constant(1):
                return self.alternatives(left, negated)
            case ast.Call(ast.Name("len")), ast.Eq(), ast.Constant(0):
                return self.alternatives(left, not negated)
        first, second = operand(self.builder, left), operand(self.builder, right)
        if comparator := _COMPARATORS.get(type(operator)):
            return self._with_literal(first, comparator, second, negated)
        if not isinstance(operator, ast.In | ast.NotIn):
            raise NeedsPythonError
        negated ^= isinstance(operator, ast.NotIn)
        if isinstance(second, list) and second:
            choices = [self._with_literal(first, "is", choice, negated) for choice in second]
            return self._combined(choices, every=negated)
        return self._with_literal(second, "contains", first, negated)

    def _with_literal(
        self, left: Term, comparator: p.Comparator, right: Term, negated: bool
    ) -> _Alternatives:
        """Line syntax compares loosely. That suits an answer, and would be wrong for data."""
        answer, literal = (left, right) if _is_answer(left) else (right, left)
        fitting = (int, float) if comparator in ORDERINGS else (str, int, float)
        if not (_is_answer(answer) and type(literal) in fitting):
            raise NeedsPythonError
        return self._single(left, comparator, right, negated)

    def _single(
        self, left: Term, comparator: p.Comparator, right: Term, negated: bool
    ) -> _Alternatives:
        comparator = _OPPOSITES[comparator] if negated else comparator
        comparison = p.Comparison(to_value(left), comparator, to_value(right))
        self.builder.spend(len(str([comparison.left, comparison.right])))
        return [(comparison,)]

    def _combined(self, parts: list[_Alternatives], every: bool) -> _Alternatives:
        combinations = itertools.product(*parts) if every else zip(itertools.chain(*parts))
        alternatives, size = [], 0
        for combination in combinations:
            alternatives.append(tuple(itertools.chain(*combination)))
            size += len(alternatives[-1])
            if size > MAX_COMPARISONS:
                raise NeedsPythonError
        return alternatives
