"""The builder, which collects the instructions and tracks what is known of each variable."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kvist.compiler.lowering.syntax import NeedsPythonError, names_bound, names_read
from kvist.compiler.lowering.terms import (
    Term,
    Text,
    Variable,
    concatenate,
    kind_of,
    python_str,
    schema_of,
    to_value,
)
from kvist.compiler.naming import REUSED, fresh_name
from kvist.language.instructions import EachBlock, Instruction, SetStep
from kvist.scripts.functions import Function
from kvist.scripts.syntax import nodes
from kvist.values import Json

MAX_INSTRUCTIONS = 1000
MAX_BLOCK_DEPTH = 20
MAX_WORK = 500_000


class Builder:
    """Collects instructions. `scope` has the schemas of the variables that the session has."""

    def __init__(
        self, script: list[ast.stmt], functions: dict[str, Function], scope: Mapping[str, Json]
    ) -> None:
        self.functions = functions
        self.instructions: list[Instruction] = []
        self.statement: ast.stmt | None = None
        self._scope, self._used = scope, {*names_read(*script), *names_bound(*script)}
        self.variables = {
            name: Variable(name, schema)
            for name, schema in scope.items()
            if name in self._used or not name.startswith(REUSED)
        }
        # Bound inside an `each`. Python could still read them after the loop; line syntax cannot.
        self.out_of_scope: set[str] = set()
        # Variables that were set to `[]` and have not been touched since.
        self.empty_lists: set[str] = set()
        self._asked = _asked(script, functions)
        self._count = self._depth = self._work = 0

    def spend(self, work: int) -> None:
        """Bound the work. Jumps, tests and `format` copy their input, which can be exponential."""
        self._work += work
        if self._work > MAX_WORK:
            raise NeedsPythonError

    def emit(self, instruction: Instruction) -> None:
        self._count += 1
        if self._count > MAX_INSTRUCTIONS:
            raise NeedsPythonError
        line = self.statement.lineno if self.statement else 1
        self.instructions.append(replace(instruction, line=line))

    @contextmanager
    def block(self) -> Iterator[list[Instruction]]:
        """Collect the body of a block, which may or may not run."""
        if self._depth == MAX_BLOCK_DEPTH:
            raise NeedsPythonError
        outer, statement = self.instructions, self.statement
        variables, out_of_scope, empty_lists = (
            dict(self.variables),
            {*self.out_of_scope},
            {*self.empty_lists},
        )
        self.instructions = []
        self._depth += 1
        yield self.instructions
        self._depth -= 1
        self.instructions, self.statement = outer, statement
        self.out_of_scope |= out_of_scope
        self.empty_lists &= empty_lists
        self.variables |= {
            name: _merge(old, self.variables[name]) for name, old in variables.items()
        }

    def fresh(self, hint: str) -> str:
        """A name like `hint` that nothing else uses."""
        self._used.add(name := fresh_name(hint, self._used, self._scope))
        return name

    def bind(self, variable: Variable) -> Variable:
        self.variables[variable.path] = variable
        self.out_of_scope.discard(variable.path)
        self.empty_lists.discard(variable.path)
        return variable

    def assign(self, name: str, term: Term) -> Variable:
        if not (isinstance(term, Variable) and term.path == name):
            self.emit(SetStep(name, to_value(term)))
        if isinstance(term, Variable):
            return self.bind(replace(term, path=name))
        # The `answer = ""` before a loop that asks stands in for an answer.
        is_answer = isinstance(term, str) and name in self._asked
        return self.bind(Variable(name, schema_of(term), is_answer))

    def text(self, terms: Iterable[Term], as_json: bool = False) -> str | Text:
        """Terms one after the other, as `print` writes them, or as an agent is given them."""
        parts = []
        for term in terms:
            self.spend(len(str(to_value(term))) + 1)
            if isinstance(term, list | dict):
                term = self.assign(self.fresh("data"), term)
            parts.append(term if as_json else python_str(term))
        return concatenate(parts)


def _asked(script: list[ast.stmt], functions: dict[str, Function]) -> set[str]:
    """The variables that are set, somewhere, from a call of `input` or of an agent."""
    askers = {"input", *(name for name, function in functions.items() if function.is_agent)}
    return {
        name
        for node in nodes(script)
        if isinstance(node, ast.Assign)
        and any(isinstance(one, ast.Name) and one.id in askers for one in ast.walk(node.value))
        for name in names_bound(*node.targets)
    }


def _merge(one: Variable, other: Variable) -> Variable:
    """What is known of a variable that may be either."""
    schema = one.schema if one.schema == other.schema else None
    return Variable(one.path, schema, one.is_answer and other.is_answer, one.is_raw or other.is_raw)


@contextmanager
def each_block(
    builder: Builder,
    item: str,
    items: Term,
    body: Sequence[ast.AST],
    target: str | None,
    leaks: bool,
) -> Iterator[None]:
    """Emit an `each` around what is lowered inside. With `leaks`, Python keeps `item`."""
    if kind_of(items) not in (None, "array", "object"):
        raise NeedsPythonError
    own = names_bound(*body)
    with builder.block() as instructions:
        builder.out_of_scope |= own
        builder.bind(Variable(item, schema_of(items).get("items")))
        yield
    builder.out_of_scope |= own | ({item} if leaks else set())
    builder.emit(EachBlock(item, to_value(items), instructions, target=target))
    if target:
        builder.bind(Variable(target, {"type": "array"}))
