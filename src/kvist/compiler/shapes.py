"""What a compiler may see of an app's data: the shape of a result, and the start of a file."""

import re
from itertools import accumulate, takewhile

from kvist.text import BOM
from kvist.values import Json

_ITEMS, _FIELDS, _DEPTH = 20, 40, 4
_FIELD = re.compile(r"[@$]?[^\W\d][^@/.:\n]{0,39}")
_FORMATS = {
    "YYYY-MM-DD": re.compile(r"\d{4}-\d\d-\d\d"),
    "YYYY-MM-DD HH:MM": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d"),
    "YYYY-MM-DD HH:MM:SS": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"),
    "YYYY-MM-DDTHH:MM:SS": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.:Z+-]*"),
    "HH:MM": re.compile(r"\d\d:\d\d"),
    "name@host": re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}"),
}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}

_HEAD_LINES, _HEAD_CHARACTERS, _LINE_CHARACTERS = 4, 160, 300
_QUOTES = "\"'`“”„‘’‚«»‹›「」『』"
_QUOTED_FILE = re.compile(
    rf"[{_QUOTES}]\s?([^{_QUOTES}\n]{{1,200}}\.[a-zA-Z]\w{{1,7}})\s?[{_QUOTES}]"
)
_APART = rf"\s{_QUOTES}()<>\[\]{{}},;:=|!?*，、。：；！？（）"
_BARE_FILE = re.compile(
    rf"(?<![^{_APART}])(?:[a-zA-Z]:)?(?!//)[^{_APART}@]{{1,200}}\.[a-zA-Z][a-zA-Z\d]{{1,7}}(?![a-zA-Z\d@])"
)
# Some scripts have no spaces, so a name may be just the Latin end of a word.
_LATIN_END = re.compile(r"(?<=[\u0e00-\u0eff\u3040-\u9fff])[!-~]+\.\w+$")


def shape_of(values: list[Json], depth: int = _DEPTH) -> dict[str, Json]:
    """A JSON Schema for these values, with their keys, types and formats, and none of them."""
    values = [value for value in values if value not in (None, "")][:_ITEMS]
    kinds = set(map(type, values))
    if kinds == {list} and depth:
        items = [item for value in values for item in value[:_ITEMS]]
        return {"type": "array", "items": shape_of(items, depth - 1)}
    if kinds == {dict} and depth:
        keys = list(dict.fromkeys(key for value in values for key in value))
        if not _are_fields(keys):
            parts = [part for value in values for part in value.values()]
            return {"type": "object", "additionalProperties": shape_of(parts, depth - 1)}
        fields = {key: shape_of([value.get(key) for value in values], depth - 1) for key in keys}
        return {"type": "object", "properties": fields}
    if kinds == {str}:
        for name, pattern in _FORMATS.items():
            if all(map(pattern.fullmatch, values)):
                return {"type": "string", "looks_like": name}
    kinds = {float} if kinds == {int, float} else kinds
    return {"type": _TYPES[kind]} if len(kinds) == 1 and (kind := kinds.pop()) in _TYPES else {}


def _are_fields(keys: list[str]) -> bool:
    """Or else the keys are data, such as dates. Among names, an odd one is a name too."""
    names = [key for key in keys if _FIELD.fullmatch(key)]
    return len(keys) <= _FIELDS and 2 * len(names) >= len(keys)


def filled_in(declared: Json, seen: Json) -> Json:
    """A declared schema, with what was seen wherever it says nothing."""
    if not (isinstance(declared, dict) and isinstance(seen, dict)):
        return declared if isinstance(declared, dict) else seen
    if "enum" in declared or declared.get("type", seen.get("type")) != seen.get("type"):
        return declared
    if "anyOf" in declared:
        return declared | {"anyOf": [filled_in(one, seen) for one in declared["anyOf"]]}
    whole = seen | declared
    if declared.get("additionalProperties") not in (None, True, False, {}):
        whole.pop("properties", None)
    if "items" in seen:
        whole["items"] = filled_in(declared.get("items"), seen["items"])
    if fields := declared.get("properties"):
        found = seen.get("properties", {})
        whole["properties"] = {key: filled_in(one, found.get(key)) for key, one in fields.items()}
    return whole


def files_named(request: str) -> list[str]:
    """What may be a file's name. Only reading it tells."""
    quoted = _QUOTED_FILE.findall(request)
    bare = _BARE_FILE.findall(_QUOTED_FILE.sub(_unless_a_sentence, request))
    ends = [end for name in bare for end in _LATIN_END.findall(name)]
    return list(dict.fromkeys([*quoted, *ends, *bare]))


def _unless_a_sentence(quoted: re.Match[str]) -> str:
    """The last word of a quoted name is no file. That of "copy it to a.txt" is."""
    return quoted[0] if quoted[1].count(" ") > 1 else " "


def head_of(text: str) -> str:
    """A few lines, and more of them if they are short, as those of indented JSON are."""
    lines = text[: _HEAD_LINES * 100 * _LINE_CHARACTERS].removeprefix(BOM).splitlines()
    sizes = accumulate(len(line) + 1 for line in lines)
    count = max(_HEAD_LINES, len([*takewhile(lambda size: size <= _HEAD_CHARACTERS, sizes)]))
    cut = [
        line if len(line) <= _LINE_CHARACTERS else f"{line[:_LINE_CHARACTERS]}..."
        for line in lines[:count]
    ]
    return "\n".join([*cut, "..."] if lines[count:] else cut)
