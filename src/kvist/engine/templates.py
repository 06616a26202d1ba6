"""Prompts written in sandboxed Jinja2."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Template:
    source: str
    _: KW_ONLY
    name: str = ""
