"""A folder's own tools: those that YAML or `Tool.register` describes, and typed functions."""

import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from kvist.errors import KvistError, describe, unknown
from kvist.folders.contents import HuginTool
from kvist.folders.hugin.declarations import TOOL_MARK
from kvist.folders.reading.conforming import conformed
from kvist.folders.reading.faults import Fault, Place
from kvist.folders.reading.imports import Imports
from kvist.folders.reading.modules import Modules, Parts
from kvist.folders.reading.nodes import Node, node_of
from kvist.folders.reading.parameters import tool_parameters_of
from kvist.folders.reading.shapes import TOOL
from kvist.tools.definition import OPTIONS_MARK, Tool, as_tool, options_of


class OwnTools:
    """`unfit` says why a function is no tool, for whoever names it. `broken` has been reported."""

    def __init__(
        self, root: Path, described: dict[str, Node], files: list[Path], faults: list[Fault]
    ) -> None:
        self.hugin: dict[str, HuginTool] = {}
        self.native: dict[str, Any] = {}
        self.unfit: dict[str, str] = {}
        self._faults = faults
        self._modules = Modules(root)
        self._imports = Imports(self._modules, faults)
        self._loaded: dict[Parts, ModuleType | None] = {}
        self._used_by_hugin: set[Parts] = set()

        implemented = {name: self._implementation(node) for name, node in described.items()}
        # Hugin never imports a file that no YAML leads to, so one that is broken does no harm.
        own = {
            parts: self._load(parts, tolerated=bool(described))
            for parts in ((file.parent.name, file.stem) for file in files)
        }
        for parts in sorted({*own, *self._used_by_hugin}):
            self._take_registered(parts)
        for name, node in described.items():
            self._take_described(name, node, implemented[name])
        self.broken = described.keys() - self.hugin.keys()
        for parts, module in own.items():
            if module:
                self._take_native(module, only_marked=parts in self._used_by_hugin)

    def _load(self, parts: Parts, *, tolerated: bool = False) -> ModuleType | None:
        if parts not in self._loaded:
            self._imports.follow(parts, tolerated=tolerated)
            self._loaded[parts] = None
            try:
                self._loaded[parts] = self._modules.load(parts)
            except (Exception, SystemExit) as error:
                self._blame(error, parts, tolerated)
        return self._loaded[parts]

    def _blame(self, error: BaseException, parts: Parts, tolerated: bool) -> None:
        """At the folder's last line that ran, unless reading the source has explained it."""
        root = self._modules.root
        lines = [(self._modules.file_of(parts) or root, 1)]
        lines += [
            (Path(at.filename), at.lineno or 1) for at in traceback.extract_tb(error.__traceback__)
        ]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((Path(error.filename), error.lineno or 1))
        file, line = [
            at for at in lines if at[0].is_relative_to(root) and not _is_library(at[0], root)
        ][-1]
        if not any((fault.file, fault.line) == (file, line) for fault in self._faults):
            message = f"importing it fails: {describe(error)}"
            Place(self._faults, file, line).fault(message, tolerated=tolerated)

    def _implementation(self, tool: Node) -> Callable[..., Any] | None:
        path = tool.either("implementation_path", "implementation")
        if not path.is_set:
            return None
        name, _, attribute = path.value.rpartition(":" if ":" in path.value else ".")
        if not name or not attribute:
            path.place.fault(f"write the implementation as module:function, not {path.value!r}")
            return None
        if (module := self._module_named(name, path.place)) is None:
            return None
        function: Callable[..., Any] | None = getattr(module, attribute, None)
        if not callable(function):
            path.place.fault(f"{name}: {unknown('function', attribute, _defined_in(module))}")
            return None
        return function

    def _module_named(self, name: str, place: Place) -> ModuleType | None:
        parts = self._modules.locate(name, own_first=True)
        if parts is not None and self._modules.exists(parts):
            self._used_by_hugin |= self._imports.follow(parts)
            return self._load(parts)
        try:
            return __import__(name, fromlist=["*"])
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and name.startswith(error.name or ""):
                package = name[: name.rfind(".") + 1]
                files = (self._modules.root / "tools").glob("*.py")
                if ".tools." in name and self._modules.root.name not in name.split("."):
                    package = f"{self._modules.root.name}.tools."  # the folder has been renamed
                place.fault(unknown("module", name, [package + file.stem for file in files]))
            else:
                place.fault(f"importing {name} fails: {describe(error)}")
            return None

    def _take_registered(self, parts: Parts) -> None:
        module = self._modules.loaded(parts)
        for function in _defined_in(module).values() if module else ():
            if given := getattr(function, TOOL_MARK, None):
                self._used_by_hugin |= self._imports.follow(parts)
                node = conformed(node_of(given, self._place_of(function)), TOOL, "Tool.register")
                name = node["name"].value or function.__name__
                self.hugin[name] = _hugin_tool(name, node, function)

    def _take_described(self, name: str, node: Node, function: Callable[..., Any] | None) -> None:
        registered = self.hugin.pop(name, None)
        if not node.either("implementation_path", "implementation").is_set:
            function = registered.function if registered else None
            if function is None:
                message = f"the tool {name!r} needs an 'implementation_path', and is left out"
                node.place.fault(message, tolerated=True)
        if function is None:
            tool_parameters_of(node["parameters"])  # for their faults
        else:
            self.hugin[name] = _hugin_tool(name, node, function)

    def _take_native(self, module: ModuleType, *, only_marked: bool) -> None:
        claimed = [tool.function for tool in self.hugin.values()]
        made = {name: value for name, value in vars(module).items() if isinstance(value, Tool)}
        candidates: dict[str, Any] = {**_defined_in(module), **made}
        for name, function in candidates.items():
            is_marked = name in made or hasattr(function, OPTIONS_MARK)
            if name.startswith("_") or function in claimed or (only_marked and not is_marked):
                continue
            place = self._place_of(function.function if name in made else function)
            try:
                if not is_marked:
                    _require_plain_hints(function)
                name = as_tool(function).name
            except KvistError as error:
                name = options_of(function).get("name", name)
                self.unfit[name] = f"{error} ({place.file.name}, line {place.line})"
                continue
            if self.native.get(name, function) is not function:
                place.fault(f"another tool is named {name!r}; this one is used", tolerated=True)
            if name not in self.hugin:
                self.native[name] = function

    def _place_of(self, function: Callable[..., Any]) -> Place:
        if code := getattr(inspect.unwrap(function), "__code__", None):
            return Place(self._faults, Path(code.co_filename), code.co_firstlineno)
        return Place(self._faults, self._modules.root / "tools")


def _is_library(file: Path, root: Path) -> bool:
    """A virtual environment may lie inside the folder."""
    return "site-packages" in file.relative_to(root).parts


def _defined_in(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isroutine(value) and getattr(value, "__module__", None) == module.__name__
    }


def _require_plain_hints(function: Callable[..., Any]) -> None:
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "stack":
            raise KvistError("it takes 'stack', so it needs a YAML file that describes it")
        if parameter.annotation is parameter.empty:
            raise KvistError(f"its parameter {name!r} needs a type hint")


def _hugin_tool(name: str, node: Node, function: Callable[..., Any]) -> HuginTool:
    if inspect.iscoroutinefunction(function):
        node.place.fault(f"the tool {name!r} is async, which only a typed function can be")
    return HuginTool(
        name,
        function,
        node["description"].value or "",
        tool_parameters_of(node["parameters"]),
        bool(node["is_interactive"].value),
        {key: option.plain for key, option in node["options"].entries.items() if option.is_set},
        node["next_tool"].value,
    )
