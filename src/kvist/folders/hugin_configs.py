"""A config as Hugin's tools and templates see it."""

import copy
from dataclasses import dataclass
from typing import Any

from kvist.folders.contents import ConfigFile, ToolName
from kvist.tools.shared_state import COMMON


@dataclass(frozen=True)
class Config:
    name: str
    description: str
    system_template: str
    llm_model: str | None
    tools: list[str]
    interactive: bool
    options: dict[str, Any]
    state_namespaces: list[str]


def config_of(file: ConfigFile) -> Config:
    return Config(
        file.name,
        file.description,
        file.instructions,
        file.model,
        spelled(file.tools),
        file.interactive,
        copy.deepcopy(file.options),
        list(dict.fromkeys([COMMON, *file.namespaces])),
    )


def spelled(tools: tuple[ToolName, ...]) -> list[str]:
    return [t.shown if t.shown == t.registered else f"{t.registered}:{t.shown}" for t in tools]
