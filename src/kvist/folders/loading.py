"""From a folder to the registries of an environment."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kvist.app.templates import Template
from kvist.errors import KvistError
from kvist.folders.cast import Cast
from kvist.folders.chains import Chains
from kvist.folders.reading import read_folder


def registries_in(path: str | os.PathLike[str], env_vars: Mapping[str, Any]) -> dict[str, Any]:
    folder, faults = read_folder(os.fspath(path))
    if fatal := [fault for fault in faults if not fault.tolerated]:
        raise KvistError("\n".join(map(str, fatal)))
    for fault in faults:
        warnings.warn(str(fault), stacklevel=3)
    folder = replace(folder, env_vars=dict(env_vars))
    cast = Cast(folder)
    chains = Chains(folder, cast)
    return {
        "agents": cast.agents(),
        "tools": cast.program_tools(),
        "tasks": [chains.task(file) for file in folder.tasks.values()],
        "templates": [Template(source, name=name) for name, source in folder.templates.items()],
        "programs": folder.programs,
    }
