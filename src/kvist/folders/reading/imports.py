"""What a folder's Python imports, found by reading it: also what would fail only when called."""

import ast
from collections.abc import Iterator

from kvist.errors import KvistError
from kvist.folders.reading.faults import Fault, Place
from kvist.folders.reading.modules import Modules, Parts
from kvist.folders.reading.porting import attribute_faults, import_faults
from kvist.text import read_text


class Imports:
    def __init__(self, modules: Modules, faults: list[Fault]) -> None:
        self._modules, self._faults = modules, faults
        self._imported: dict[Parts, list[Parts]] = {}

    def follow(self, start: Parts, *, tolerated: bool = False) -> set[Parts]:
        """`start` and the folder's modules that it leads to. Each is checked once."""
        reached, waiting = set(), [start]
        while waiting:
            if (parts := waiting.pop()) not in reached:
                reached.add(parts)
                if parts not in self._imported:
                    self._imported[parts] = list(self._read(parts, tolerated))
                waiting += [parts[:-1], *self._imported[parts]]
        return reached

    def _read(self, parts: Parts, tolerated: bool) -> Iterator[Parts]:
        if (file := self._modules.file_of(parts)) is None:
            return
        place = Place(self._faults, file)
        try:
            tree = ast.parse(read_text(file), file)
        except SyntaxError as error:
            place.at(error.lineno or 1).fault(f"SyntaxError: {error.msg}", tolerated=tolerated)
            return
        except (KvistError, RecursionError, MemoryError) as error:
            place.fault(str(error) or "nested too deeply", tolerated=tolerated)
            return
        for_typing = {
            inner
            for node in ast.walk(tree)
            if isinstance(node, ast.If) and _is_type_checking(node.test)
            for statement in node.body
            for inner in ast.walk(statement)
        }
        package = parts if file.name == "__init__.py" else parts[:-1]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for message in import_faults(node):
                    place.at(node.lineno).fault(message, tolerated=tolerated or node in for_typing)
                if node not in for_typing:
                    yield from self._targets(node, package)
            elif isinstance(node, ast.Attribute):
                for message in attribute_faults(node):
                    place.at(node.lineno).fault(message, tolerated=True)

    def _targets(self, node: ast.Import | ast.ImportFrom, package: Parts) -> list[Parts]:
        if isinstance(node, ast.Import):
            found = [self._modules.locate(alias.name) for alias in node.names]
            return [parts for parts in found if parts is not None]
        if node.level:
            steps = node.module.split(".") if node.module else []
            base: Parts | None = (*package[: len(package) - node.level + 1], *steps)
        else:
            base = self._modules.locate(node.module or "")
        return [] if base is None else [base, *((*base, alias.name) for alias in node.names)]


def _is_type_checking(test: ast.expr) -> bool:
    return getattr(test, "id", getattr(test, "attr", None)) == "TYPE_CHECKING"
