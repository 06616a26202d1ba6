"""Where a model comes from: what may follow `local:`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from kvist.errors import KvistError

_HUB_NAME = re.compile(
    r"(\w[\w.-]*/\w[\w.-]*)(?:/((?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf))?", re.A | re.I
)


@dataclass(frozen=True)
class HubModel:
    """A GGUF file on the Hugging Face hub or, with no `file`, a repository of safetensors."""

    repo: str
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.repo}/{self.file}" if self.file else self.repo


Source = HubModel | Path


def parse_source(text: str) -> Source:
    """A path that exists, or else a name on the hub."""
    if os.path.exists(path := os.path.expanduser(text)):
        return Path(path).absolute()
    match = _HUB_NAME.fullmatch(text)
    if match and not match[1].lower().endswith(".gguf"):
        return HubModel(match[1], match[2])
    raise KvistError(
        f"unknown model {'local:' + text!r}: there is no such file or folder, "
        "and a name on the hub is OWNER/REPO or OWNER/REPO/FILE.gguf"
    )
