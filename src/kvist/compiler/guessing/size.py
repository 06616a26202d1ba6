"""Whether a model is small, as far as its name tells."""

import re

_BILLIONS = 3
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])")


def is_small(model: str) -> bool:
    """Under three billion parameters. An embedded one is, unless its name says otherwise."""
    name = model.lower()
    if found := _SIZE.search(name):
        return float(found[1]) < (_BILLIONS if found[2] == "b" else 1000 * _BILLIONS)
    return name.startswith("local:") or "smollm" in name
