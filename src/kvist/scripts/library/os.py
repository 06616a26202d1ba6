"""`os`: names of files, and what the file tools can tell."""

from typing import Any

from kvist.scripts.library import _files
from kvist.scripts.library import os_path as path  # noqa: F401

sep, linesep, curdir, pardir = "/", "\n", ".", ".."
makedirs = _files.make_folder


def listdir(path: Any = ".") -> list[str]:  # noqa: F811
    return _files.names_in(path)


def fspath(path: Any) -> str:  # noqa: F811
    return str(path)
