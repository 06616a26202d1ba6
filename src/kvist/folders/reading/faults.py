"""Faults in a folder, and the places where they are found."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from kvist.text import printable


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong. A folder still loads if all its faults are `tolerated`."""

    file: Path
    line: int
    message: str
    tolerated: bool = False

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.message}")


@dataclass(frozen=True)
class Place:
    """A line of a file, counted from 1. `faults` is the list that the whole folder shares."""

    faults: list[Fault] = field(repr=False, compare=False)
    file: Path
    line: int = 1

    def at(self, line: int) -> "Place":
        return replace(self, line=line)

    def fault(self, message: str, *, tolerated: bool = False) -> None:
        self.faults.append(Fault(self.file, self.line, message, tolerated))

    def warn(self, message: str) -> None:
        """Record a fault that does not stop the folder from loading."""
        self.fault(message, tolerated=True)
