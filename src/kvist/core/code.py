"""A program as a graph of positions, so that where a run stands is one number.

A position is a line of the program's listing. The test that closes a `repeat` has the negative of
the `repeat`'s line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from kvist.language.instructions import EachBlock, IfBlock, Instruction, RepeatBlock
from kvist.language.program import Program

END = 0


@dataclass(frozen=True, slots=True)
class Node:
    """`body` is where a block is entered, and `next` where a run goes if not, or afterwards."""

    instruction: Instruction
    next: int
    body: int = END


class Code:
    def __init__(self, listing: str, program: Program) -> None:
        self.listing, self.program = listing, program
        self.nodes: dict[int, Node] = {}
        self.start = self._link(program.instructions, END)

    def ahead(self, position: int) -> Iterator[Instruction]:
        """The instructions that a run at `position` may still reach."""
        seen, waiting = {END}, [position]
        while waiting:
            if (position := waiting.pop()) not in seen:
                seen.add(position)
                node = self.nodes[position]
                waiting += [node.next, node.body]
                yield node.instruction

    def _link(self, instructions: Sequence[Instruction], after: int) -> int:
        for instruction in reversed(instructions):
            line = instruction.line
            match instruction:
                case IfBlock(body=body, otherwise=otherwise):
                    node = Node(instruction, self._link(otherwise, after), self._link(body, after))
                case EachBlock(body=body):
                    node = Node(instruction, after, self._link(body, END))
                case RepeatBlock(body=body):
                    node = self.nodes[-line] = Node(instruction, after, self._link(body, -line))
                case _:
                    node = Node(instruction, after)
            self.nodes[line] = node
            after = line
        return after


@lru_cache(maxsize=64)
def code_of(listing: str) -> Code:
    from kvist.language.parser import parse  # an app of agents alone never needs it

    return Code(listing, parse(listing))
