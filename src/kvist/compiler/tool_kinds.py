"""What a tool's name, description and types tell of whether it changes anything."""

import re
from collections.abc import Mapping

from kvist.compiler.wording import has_effect, only_reads
from kvist.values import Json

_ORDER = re.compile(r"(\w+) (?:an?|the) ")


def returned_type(tool: str, context: Mapping[str, Json]) -> Json:
    return (context["tools"][tool].get("returns") or {}).get("type")


def changes_things(tool: str, context: Mapping[str, Json]) -> bool:
    about = context["tools"][tool]
    order = _ORDER.match(about["description"])
    says_so = bool(order and has_effect(order[1]) and not only_reads(tool))
    return has_effect(tool) or about["approve"] or says_so


def looks_up(tool: str, context: Mapping[str, Json]) -> bool:
    """Of many tools, neither this nor `changes_things` can be told."""
    gives_data = returned_type(tool, context) in ("object", "array")
    return not changes_things(tool, context) and (only_reads(tool) or gives_data)
