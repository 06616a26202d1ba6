"""`pathlib`: Monty's `Path`, with the file tools behind it."""

import fnmatch
import pathlib
from typing import Any

from kvist.scripts.library import _files
from kvist.scripts.library._objects import extends, extends_attributes

Path = PurePath = PurePosixPath = pathlib.Path


@extends(Path)
class _Path:
    def open(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _files.open_(self, *args, **kwargs)

    def read_text(self: Any, encoding: Any = None, errors: Any = None) -> str:
        return _files.open_(self, encoding=encoding).read()

    def write_text(
        self: Any, data: str, encoding: Any = None, errors: Any = None, newline: Any = None
    ) -> int:
        with _files.open_(self, "w", encoding=encoding, newline=newline) as file:
            return file.write(data)

    def exists(self: Any) -> bool:
        return _files.exists(self)

    def is_file(self: Any) -> bool:
        return _files.is_file(self)

    def is_dir(self: Any) -> bool:
        return _files.is_folder(self)

    def mkdir(self: Any, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        _files.make_folder(self, mode, exist_ok)

    def iterdir(self: Any) -> Any:
        return iter([self / name for name in _files.names_in(self)])

    def glob(self: Any, pattern: str) -> Any:
        if "/" in pattern or "**" in pattern:
            raise NotImplementedError("a pattern can only match the files of one folder")
        return iter(
            [self / name for name in fnmatch.filter(_files.names_in(self, pattern), pattern)]
        )

    def relative_to(self: Any, other: Any) -> Any:
        start = Path(other).parts
        if self.parts[: len(start)] != start:
            raise ValueError(f"{str(self)!r} is not in the subpath of {str(other)!r}")
        return Path(*self.parts[len(start) :])

    def __lt__(self: Any, other: Any) -> Any:
        return self.parts < other.parts if isinstance(other, Path) else NotImplemented


@extends_attributes(Path)
class _PathAttributes:
    def parents(self: Any) -> Any:
        lowest = 1 if self.is_absolute() else 0
        return tuple([Path(*self.parts[:n]) for n in range(len(self.parts) - 1, lowest - 1, -1)])
