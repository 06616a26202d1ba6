"""Tests, brought to the form that a `Condition` has: alternatives of comparisons."""

import ast
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from kvist.language.lowering.draft import Draft
from kvist.language.lowering.syntax import quoted, unsupported
from kvist.language.lowering.terms import Term, kind_of, written
from kvist.language.program import Comparator, Comparison, Condition

MAX_COMPARISONS = 100

_Alternatives = list[tuple[Comparison, ...]]

_COMPARATORS: dict[type, Comparator] = {
    ast.Eq: "is",
    ast.Is: "is",
    ast.NotEq: "is not",
    ast.IsNot: "is not",
    ast.Lt: "<",
    ast.Gt: ">",
    ast.LtE: "<=",
    ast.GtE: ">=",
}
_PAIRS: dict[Comparator, Comparator] = {
    "is": "is not",
    "contains": "does not contain",
    "is empty": "is not empty",
    "<": ">=",
    ">": "<=",
}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}


def lower_condition(
    draft: Draft, test: ast.expr, negated: bool, operand: Callable[[ast.expr], Term]
) -> Condition:
    return Condition(tuple(_Test(draft, operand).alternatives(test, negated)))


@dataclass
class _Test:
    draft: Draft
    operand: Callable[[ast.expr], Term]

    def alternatives(self, test: ast.expr, negated: bool) -> _Alternatives:
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return self.alternatives(inner, not negated)
            case ast.BoolOp(operator, [first, *others]):
                parts = [self.alternatives(first, negated)]
                emitted = len(self.draft.instructions)
                parts += [self.alternatives(other, negated) for other in others]
                if len(self.draft.instructions) > emitted:
                    raise unsupported(test, "make a call after `and` or `or` in an if of its own")
                return self._combined(parts, every=isinstance(operator, ast.And) != negated)
            case ast.Compare(left, [operator], [right]):
                return self._comparison(left, operator, right, negated)
            case ast.Compare(left, [first, second], [ast.Name() as middle, right]):
                halves: list[ast.expr] = [
                    ast.Compare(left, [first], [middle]),
                    ast.Compare(middle, [second], [right]),
                ]
                both = ast.copy_location(ast.BoolOp(ast.And(), halves), test)
                return self.alternatives(both, negated)
            case ast.Compare():
                raise unsupported(test, f"{quoted(test)} is not supported; use `and`")
            case ast.Call(ast.Name("len"), [sized], []):
                return self._single(self.operand(sized), "is not empty", None, negated)
        return self._truth(self.operand(test), negated)

    def _truth(self, term: Term, negated: bool) -> _Alternatives:
        filled = self._single(term, "is not empty", None, negated)
        match kind_of(term):
            case "boolean":
                return self._single(term, "is", True, negated)
            case "integer" | "number":
                return self._single(term, "is not", 0, negated)
            case "string" | "array" | "object":
                return filled
        others = [self._single(term, "is not", falsy, negated) for falsy in (False, 0)]
        return self._combined([filled, *others], every=not negated)

    def _comparison(
        self, left: ast.expr, operator: ast.cmpop, right: ast.expr, negated: bool
    ) -> _Alternatives:
        match left, operator, right:
            case (ast.Call(ast.Name("len")), ast.Gt() | ast.NotEq(), ast.Constant(0)) | (
                ast.Call(ast.Name("len")),
                ast.GtE(),
                ast.Constant(1),
            ):
                return self.alternatives(left, negated)
            case ast.Call(ast.Name("len")), ast.Eq(), ast.Constant(0):
                return self.alternatives(left, not negated)
        first, second = self.operand(left), self.operand(right)
        if comparator := _COMPARATORS.get(type(operator)):
            return self._single(first, comparator, second, negated)
        negated ^= isinstance(operator, ast.NotIn)
        if isinstance(second, list) and second:
            choices = [self._single(first, "is", choice, negated) for choice in second]
            return self._combined(choices, every=negated)
        return self._single(second, "contains", first, negated)

    def _single(
        self, left: Term, comparator: Comparator, right: Term, negated: bool
    ) -> _Alternatives:
        comparator = _OPPOSITES[comparator] if negated else comparator
        comparison = Comparison(written(left), comparator, written(right))
        self.draft.spend(len(str([comparison.left, comparison.right])))
        return [(comparison,)]

    def _combined(self, parts: list[_Alternatives], every: bool) -> _Alternatives:
        combinations = itertools.product(*parts) if every else zip(itertools.chain(*parts))
        alternatives, size = [], 0
        for combination in combinations:
            alternatives.append(tuple(itertools.chain(*combination)))
            size += len(alternatives[-1])
            if size > MAX_COMPARISONS:
                raise self.draft.error(f"a test needs more than {MAX_COMPARISONS} comparisons")
        return alternatives
