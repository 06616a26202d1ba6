"""An agent's output type: its schema for the model, and answers checked against it."""

import re
from functools import cached_property
from typing import Any

import msgspec

from kvist.errors import BadValueError, KvistError, describe
from kvist.tools.signature import result_schema
from kvist.values import Json, to_json

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class OutputType:
    """Providers want an object at the top, so any other type is asked for as `{"value": ...}`."""

    def __init__(self, agent: str, annotation: Any) -> None:
        import pydantic

        if isinstance(annotation, dict | list | str):
            raise KvistError(f"agent {agent!r}: output= takes a type, not {annotation!r}")
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
            schema = self._adapter.json_schema()
        except pydantic.PydanticUserError as error:
            reason = str(error).splitlines()[0]
            raise KvistError(f"agent {agent!r}: output= has no JSON form: {reason}") from None
        self._annotation = annotation
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
            schema |= definitions
        self.schema: dict[str, Json] = schema

    @cached_property
    def answers(self) -> Json:
        """The schema of an answer as a program gets it."""
        return result_schema(self._annotation) or {}

    def check(self, answer: Json) -> Json:
        """The answer as it is logged. It is JSON text from a model, or a value from a tool."""
        readings = [answer]
        if isinstance(answer, str):
            fenced = _FENCED.search(answer)
            for text in (answer, fenced[1] if fenced else ""):
                try:
                    readings.insert(0, msgspec.json.decode(text))
                    break
                except (msgspec.DecodeError, RecursionError):
                    continue
        first = readings[0]
        if self._wrapped and isinstance(first, dict) and list(first) == ["value"]:
            readings.insert(0, first["value"])
        faults = []
        for reading in readings:
            try:
                self.build(reading)
                return to_json(reading, "the answer")
            except BadValueError as error:
                faults.append(error)
        raise faults[0]

    def build(self, value: Json) -> Any:
        import pydantic

        try:
            return self._adapter.validate_json(msgspec.json.encode(value))
        except pydantic.ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or 'the answer'}: {fault['msg']}"
                for fault in error.errors()[:10]
            )
            raise BadValueError("; ".join(faults)) from None
        except Exception as error:  # from the type's own validator
            raise BadValueError(describe(error)) from error
