"""Import a folder's Python in isolation.

Two folders may both have a `tools/search.py`, and one folder may import the same file as `search`,
`tools.search` and `app.tools.search`. Through `sys.path`, the two folders would share a module, and
the one file would be loaded three times.

So each load gets its own package in `sys.modules`, where a file is named by its path. Its modules
get their own `__import__`, which maps each spelling to that one module.
"""

import builtins
import functools
import importlib.machinery
import itertools
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

from kvist.language.parser import is_marked
from kvist.text import read_text

ModulePath: TypeAlias = tuple[str, ...]  # a module's path from the folder

_loads = itertools.count(1)


def is_hugins(module: str) -> bool:
    return f"{module}.".startswith("gimle.hugin.")


class FolderImporter:
    """The modules of one load of one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._package = f"_kvist_folder_{next(_loads)}"
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._lock = threading.RLock()

    def file_of(self, parts: ModulePath) -> Path | None:
        path = self.root.joinpath(*parts)
        files = [path / "__init__.py", *([path.with_name(f"{path.name}.py")] if parts else [])]
        return next((file for file in files if os.path.isfile(file)), None)

    def exists(self, parts: ModulePath) -> bool:
        return bool(self.file_of(parts)) or os.path.isdir(self.root.joinpath(*parts))

    def locate(self, name: str, *, own_first: bool = False) -> ModulePath | None:
        """Return the path in the folder that an absolute import means, or None for a library.

        A library wins over a file of the same name, so `tools/calendar.py` can import `calendar`.
        `own_first` turns that around.
        """
        parts = tuple(name.split("."))
        if not all(parts) or "/" in name:
            return None
        is_free = own_first or not _is_library(parts[0])
        for at, part in enumerate(parts[:-1], 1):
            if part == self.root.name and (is_free or at == 1) and self.exists(parts[at:]):
                return parts[at:]
        bases = [("tools",), ()] if own_first else [(), ("tools",)]
        for found in (self.file_of, self.exists) if is_free else ():
            for base in bases:
                if found((*base, parts[0])):
                    return (*base, *parts)
        return () if is_free and parts[-1] == self.root.name else None

    def loaded(self, parts: ModulePath) -> ModuleType | None:
        return sys.modules.get(".".join([self._package, *parts]))

    def load(self, parts: ModulePath) -> ModuleType:
        name = ".".join([self._package, *parts])
        with self._lock:
            if name in sys.modules:
                return sys.modules[name]
            parent = self.load(parts[:-1]) if parts else None
            if name not in sys.modules:  # its package may have imported it
                self._run(name, parts)
                if parent:
                    setattr(parent, parts[-1], sys.modules[name])
            return sys.modules[name]

    def _run(self, name: str, parts: ModulePath) -> None:
        if not self.exists(parts):
            raise ModuleNotFoundError(f"No module named {'.'.join(parts)!r} in the folder")
        file = self.file_of(parts)
        is_package = file is None or file.name == "__init__.py"
        module = sys.modules[name] = ModuleType(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=is_package)
        module.__package__ = module.__spec__.parent
        if is_package:
            module.__path__ = []  # Python's own importer must not load a second copy
        if file:
            vars(module).update(__file__=str(file), __builtins__=self._builtins)
            try:
                if is_marked(source := read_text(file)):
                    raise ImportError(f"{file.name} is a script, which runs only in its sandbox")
                exec(compile(source, file, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        steps = name.split(".") if name else []
        if level:
            package = (globals or {})["__package__"].split(".")
            if level > len(package):
                raise ImportError("a relative import cannot leave the folder")
            parts: ModulePath | None = (*package[1 : len(package) - level + 1], *steps)
        elif is_hugins(name):  # already reported; going on finds the file's other faults
            name, parts = "kvist.hugin", None
        else:
            parts = self.locate(name)
        if parts is None:
            return builtins.__import__(name, globals, locals, fromlist or ())
        module = self.load(parts)
        if fromlist:
            for item in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
                if not hasattr(module, item) and self.exists((*parts, item)):
                    self.load((*parts, item))
            return module
        # `import a.b.c` binds `a`, which may lie above the folder.
        depth = len(parts) - len(steps) + 1
        top: Any = self.load(parts[: max(depth, 0)])
        for step in reversed(steps[1 : 1 + max(-depth, 0)]):
            top = SimpleNamespace(**{step: top})
        return top


@functools.cache
def _is_library(name: str) -> bool:
    if name in sys.stdlib_module_names or name == "kvist":
        return True
    installed = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    spec = importlib.machinery.PathFinder.find_spec(name, installed)
    return spec is not None and spec.origin is not None
