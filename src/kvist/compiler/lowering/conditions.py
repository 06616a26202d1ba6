"""Tests, brought to the form that a `Condition` has: alternatives of comparisons."""

import ast
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.syntax import NeedsPythonError
from kvist.compiler.lowering.terms import NUMBERS, Term, Variable, kind_of, written
from kvist.language.evaluation import ORDERINGS
from kvist.language.instructions import Comparator, Comparison, Condition

MAX_COMPARISONS = 100

_Alternatives = list[tuple[Comparison, ...]]

_COMPARATORS: dict[type, Comparator] = {
    ast.Eq: "is",
    ast.NotEq: "is not",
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


def _is_answer(term: Term) -> bool:
    return isinstance(term, Variable) and term.is_answer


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
                return self._filled(self.operand(sized), negated)
        return self._truth(self.operand(test), negated)

    def _truth(self, term: Term, negated: bool) -> _Alternatives:
        if kind_of(term) == "boolean":
            return self._single(term, "is", True, negated)
        if kind_of(term) in NUMBERS:
            return self._single(term, "is not", 0, negated)
        return self._filled(term, negated)

    def _filled(self, term: Term, negated: bool) -> _Alternatives:
        if not (kind_of(term) in ("array", "object") or _is_answer(term)):
            raise NeedsPythonError  # to line syntax, a text of spaces is empty
        return self._single(term, "is not empty", None, negated)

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
            return self._with_literal(first, comparator, second, negated)
        if not isinstance(operator, ast.In | ast.NotIn):
            raise NeedsPythonError
        negated ^= isinstance(operator, ast.NotIn)
        if isinstance(second, list) and second:
            choices = [self._with_literal(first, "is", choice, negated) for choice in second]
            return self._combined(choices, every=negated)
        return self._with_literal(second, "contains", first, negated)

    def _with_literal(
        self, left: Term, comparator: Comparator, right: Term, negated: bool
    ) -> _Alternatives:
        """Line syntax compares loosely. That suits an answer, and would be wrong for data."""
        answer, literal = (left, right) if _is_answer(left) else (right, left)
        fitting = (int, float) if comparator in ORDERINGS else (str, int, float)
        if not (_is_answer(answer) and type(literal) in fitting):
            raise NeedsPythonError
        return self._single(left, comparator, right, negated)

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
                raise NeedsPythonError
        return alternatives
