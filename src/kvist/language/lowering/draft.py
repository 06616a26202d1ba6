"""The program being written, and what is known of its variables."""

import ast
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from kvist.errors import ProgramError
from kvist.language.lowering.syntax import names_bound, names_read, unsupported
from kvist.language.lowering.terms import Term, Text, Variable, joined, schema_of, written
from kvist.language.program import Instruction, SetStep
from kvist.scripts.functions import Function
from kvist.values import Json

MAX_INSTRUCTIONS = 1000
MAX_BLOCK_DEPTH = 20
MAX_WORK = 500_000


class Draft:
    def __init__(
        self, script: list[ast.stmt], functions: dict[str, Function], scope: Iterable[str]
    ) -> None:
        self.functions = functions
        self.instructions: list[Instruction] = []
        self.statement: ast.stmt | None = None
        self.schemas: dict[str, Json] = {}
        # Variables that Python would have stripped or recased, and the program has not.
        self.only_comparable: set[str] = set()
        # Variables whose value in Python is one that a pass of `each` keeps to itself.
        self.lost: set[str] = set()
        # Variables that were set to `[]` and have not been touched since.
        self.empty_lists: set[str] = set()
        self._taken = {*scope, *names_read(*script), *names_bound(*script)}
        self._count = self._depth = self._work = 0

    def error(self, message: str) -> ProgramError:
        return unsupported(self.statement, message)

    def spend(self, work: int) -> None:
        """Count nodes and characters, since jumps, tests and `format` copy what they are given."""
        self._work += work
        if self._work > MAX_WORK:
            raise self.error("the program grows too big when it is written out")

    def emit(self, instruction: Instruction) -> None:
        self._count += 1
        if self._count > MAX_INSTRUCTIONS:
            raise self.error(f"the program has more than {MAX_INSTRUCTIONS} instructions")
        line = self.statement.lineno if self.statement else 1
        self.instructions.append(replace(instruction, line=line))

    @contextmanager
    def block(self) -> Iterator[list[Instruction]]:
        """Collect the body of a block, which may or may not run."""
        if self._depth == MAX_BLOCK_DEPTH:
            raise self.error(f"blocks are nested more than {MAX_BLOCK_DEPTH} deep")
        outer, statement = self.instructions, self.statement
        schemas, lost, only_comparable = dict(self.schemas), {*self.lost}, {*self.only_comparable}
        self.instructions, empty_lists = [], {*self.empty_lists}
        self._depth += 1
        yield self.instructions
        self._depth -= 1
        self.instructions, self.statement = outer, statement
        self.lost |= lost
        self.empty_lists &= empty_lists
        self.only_comparable |= only_comparable
        self.schemas |= {name: None for name in schemas if schemas[name] != self.schemas[name]}

    def fresh(self, hint: str) -> str:
        """A name like `hint` that nothing else uses."""
        names = itertools.chain([hint], (f"{hint}_{n}" for n in itertools.count(2)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def bind(self, name: str, schema: Json) -> Variable:
        self.schemas[name] = schema
        self.lost.discard(name)
        self.only_comparable.discard(name)
        self.empty_lists.discard(name)
        return Variable(name, schema)

    def assign(self, name: str, term: Term) -> Variable:
        if not (isinstance(term, Variable) and term.path == name):
            self.emit(SetStep(name, written(term)))
        return self.bind(name, schema_of(term))

    def text(self, terms: Iterable[Term]) -> str | Text:
        """Terms one after the other, as text."""
        parts = []
        for term in terms:
            self.spend(len(str(written(term))) + 1)
            is_structure = isinstance(term, list | dict)
            parts.append(self.assign(self.fresh("data"), term) if is_structure else term)
        return joined(parts)
