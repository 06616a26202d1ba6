"""What the checker knows of a variable before a run, from the schema of the tool that made it."""

from dataclasses import dataclass

from kvist.errors import BadValueError, unknown
from kvist.language.conversions import as_integer
from kvist.language.placeholders import AS_PYTHON
from kvist.language.schema import TYPE_NAMES, listed, properties, referent, types
from kvist.values import Json


@dataclass(frozen=True)
class Shape:
    """A schema, with the `root` that its references point into. `Shape()` knows nothing."""

    schema: Json = None
    root: Json = None

    def part(self, name: str) -> "Shape":
        """The shape of `{value.name}`. Raises BadValueError if there can be no such part."""
        schema, kind = self._plain(), self.kind()
        if name == AS_PYTHON and name not in properties(schema):
            return Shape({"type": "string"})
        if kind == "array":
            if as_integer(name) is None:
                raise BadValueError(f"a list has no part {name!r}; its items are numbered from 0")
            return self.item()
        if kind in ("integer", "number", "boolean"):
            raise BadValueError(f"{TYPE_NAMES[kind]} has no part {name!r}")
        known = properties(schema)
        is_closed = (
            schema.get("additionalProperties") is False and "patternProperties" not in schema
        )
        if is_closed and name not in known:
            raise BadValueError(unknown("part", name, known))
        return Shape(known.get(name), self.root)

    def item(self) -> "Shape":
        schema = self._plain()
        return Shape(None if "prefixItems" in schema else schema.get("items"), self.root)

    def kind(self) -> str | None:
        """The one type that the value has when it is not null, if that is known."""
        kinds = set(types(self._plain())) - {"null"}
        return kinds.pop() if len(kinds) == 1 else None

    def may_become(self, wanted: "Shape") -> bool:
        """False only when no value of this shape can be converted to the other."""
        kinds = {self.kind(), wanted.kind()}
        return len(kinds) == 1 or bool(kinds & {None, "string"}) or kinds == {"integer", "number"}

    def _plain(self) -> dict[str, Json]:
        """The schema behind any references and "or null"."""
        schema, seen = self.schema, set()
        while isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            options = [option for option in listed(schema, "anyOf") if option != {"type": "null"}]
            if "$ref" in schema:
                schema = referent(schema, self.root)
            elif len(options) == 1:
                schema = options[0]
            else:
                return schema
        return {}
