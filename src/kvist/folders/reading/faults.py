"""What is wrong in a folder, and where."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from kvist.text import printable


@dataclass(frozen=True)
class Fault:
    """A folder whose faults are all `tolerated` still loads. Lines count from 1."""

    file: Path
    line: int
    message: str
    tolerated: bool = False

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.message}")


@dataclass(frozen=True)
class Place:
    """A line of a file, with the list that the folder's faults are gathered in."""

    faults: list[Fault] = field(repr=False, compare=False)
    file: Path
    line: int = 1

    def at(self, line: int) -> "Place":
        return replace(self, line=line)

    def fault(self, message: str, *, tolerated: bool = False) -> None:
        self.faults.append(Fault(self.file, self.line, message, tolerated))
