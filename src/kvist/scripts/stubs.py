"""Tools and agents as typed Python stubs, for a model to read."""

import textwrap
from collections.abc import Mapping

from kvist.language.schema import listed, properties, types
from kvist.scripts.functions import Function, identifier
from kvist.values import Json, canonical

TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


def stubs(functions: Mapping[str, Function], brief: bool = False) -> str:
    """`brief` leaves out the descriptions, for a model that has them already."""
    records = _Records()
    written = [_stub(name, function, records, brief) for name, function in functions.items()]
    return ("\n" if brief else "\n\n").join([*records.definitions, *written])


def _stub(name: str, function: Function, records: "_Records", brief: bool) -> str:
    parameters, notes = [], []
    for key, parameter in function.parameters.items():
        default = "" if parameter.required else f" = {parameter.default!r}"
        parameters.append(f"{key}: {records.type_of(parameter.schema, f'{name}_{key}')}{default}")
        notes += [f"{key}: {note}" for note in [_note(parameter.schema)] if note]
    returns = records.type_of(function.returns, f"{name}_result")
    head = f"def {name}({', '.join(parameters)}) -> {returns}:"
    about = ("An AI agent. " if function.is_agent else "") + function.description
    text = "\n".join([about.strip(), *notes]).strip().replace('"""', "'''")
    if brief or not text:
        return f"{head} ..."
    return head + "\n" + textwrap.indent(f'"""{text}"""', "    ")


def _note(schema: Json) -> str:
    if not isinstance(schema, dict):
        return ""
    form = f"({schema['format']}, as text)" if schema.get("format") in _TEXT_FORMATS else ""
    return f"{schema.get('description', '')} {form}".strip()


_TEXT_FORMATS = "date", "date-time", "time", "uuid"


class _Records:
    """Each kind of dict with known keys is defined once, under the name of its first use."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[bytes, str] = {}

    def type_of(self, schema: Json, use: str) -> str:
        if not isinstance(schema, dict):
            return "Any"
        if choices := [schema["const"]] if "const" in schema else listed(schema, "enum"):
            return f"Literal{choices!r}"
        options = listed(schema, "anyOf") or listed(schema, "oneOf")
        if len(kinds := types(schema)) > 1:
            options = [schema | {"type": kind, "nullable": False} for kind in kinds]
        if options:
            return " | ".join(dict.fromkeys(self.type_of(option, use) for option in options))
        if properties(schema):
            return self._record(properties(schema), use)
        if kinds == ["array"] and isinstance(schema.get("items"), dict) and schema["items"]:
            return f"list[{self.type_of(schema['items'], use)}]"
        if kinds == ["object"] and isinstance(values := schema.get("additionalProperties"), dict):
            return f"dict[str, {self.type_of(values, use)}]"
        return TYPES[kinds[0]] if kinds else "Any"

    def _record(self, fields: dict[str, Json], use: str) -> str:
        if (key := canonical(fields)) not in self._names:
            name = identifier(use.title().replace("_", ""), self._names.values())
            self._names[key] = name
            lines = [
                f"    {field!r}: {self.type_of(part, f'{use}_{field}')},"
                + (f"  # {' '.join(note.split())}" if (note := _note(part)) else "")
                for field, part in fields.items()
            ]
            body = "\n".join(lines)
            self.definitions.append(f"{name} = TypedDict({name!r}, {{\n{body}\n}})")
        return self._names[key]
