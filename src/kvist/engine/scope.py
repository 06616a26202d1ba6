"""Keeps a runtime's scope, which anyone may change, in step with the scope in the log."""

from copy import deepcopy
from typing import Any

from kvist.core.entries import ScopeChange, encode
from kvist.errors import KvistError
from kvist.values import Json, to_json


class ScopeMirror:
    def __init__(self) -> None:
        self._seen: dict[str, Json] = {}

    def refresh(self, scope: dict[str, Any], logged: dict[str, Json]) -> None:
        """Bring over what the log has changed, and leave the user's own changes in place."""
        if not (logged or self._seen):
            return
        for name, value in logged.items():
            if name not in self._seen or not _same(self._seen[name], value):
                scope[name] = deepcopy(value)
        for name in self._seen.keys() - logged.keys():
            scope.pop(name, None)
        self._seen = dict(logged)

    def changes(self, scope: dict[str, Any]) -> list[ScopeChange]:
        """The entry, if any, that logs what the user has changed."""
        values = {}
        for name, given in scope.items():
            if not isinstance(name, str):
                raise KvistError(f"the scope's names are text, and {name!r} is not")
            value = to_json(given, f"the variable {name!r}")
            if name not in self._seen or not _same(self._seen[name], value):
                values[name] = value
        removed = tuple(name for name in self._seen if name not in scope)
        return [ScopeChange(values=values, removed=removed)] if values or removed else []

    def note_logged(self, changes: list[ScopeChange]) -> None:
        for change in changes:
            kept = {name: value for name, value in self._seen.items() if name not in change.removed}
            self._seen = kept | change.values


def _same(one: Json, other: Json) -> bool:
    return one is other or encode(one) == encode(other)  # == alone takes True for 1
