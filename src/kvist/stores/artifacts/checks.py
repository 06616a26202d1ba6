"""What every store refuses, in the same words."""

import json
from dataclasses import replace

from kvist.errors import KvistError, unknown
from kvist.stores.artifacts.protocol import KINDS, MAX_CHARACTERS, MAX_NAME, Artifact, Review
from kvist.values import storable_text, to_json

_MOST_ROWS = 2**31


def artifact(given: Artifact) -> Artifact:
    """`given` as it will be stored."""
    name(given.id, "an artifact's id")
    name(given.scope, "a scope")
    if given.kind not in KINDS:
        raise KvistError(unknown("kind of artifact", str(given.kind), KINDS))
    if given.supersedes and given.kind != "learning":
        raise KvistError(f"only a learning can supersede, and this artifact's kind is {given.kind}")
    content, title = _text(given.content, "content"), _text(given.title, "title")
    if not content.strip() and given.kind in ("insight", "learning"):
        raise KvistError(f"the {given.kind} is empty")
    metadata = to_json(given.metadata, "an artifact's metadata")
    extra = json.dumps(metadata, ensure_ascii=False) if metadata else ""
    _within_limit(len(content) + len(title) + len(extra), "artifact")
    return replace(
        given,
        content=content,
        title=title,
        metadata=metadata,
        sources=tuple(dict.fromkeys(given.sources)),
        supersedes=tuple(dict.fromkeys(given.supersedes)),
    )


def review(rater: str, stars: int, comment: str) -> Review:
    name(rater, "a rater")
    if type(stars) is not int or not 1 <= stars <= 5:
        raise KvistError(f"a rating is a whole number from 1 to 5, not {stars!r}")
    return Review(rater, stars, _text(comment, "comment"))


def is_name(value: object) -> bool:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME:
        return False
    return "\0" not in value and storable_text(value) == value


def name(value: object, what: str) -> None:
    if not is_name(value):
        raise KvistError(
            f"{what} is valid text of 1 to {MAX_NAME:,} characters, not {repr(value)[:80]}"
        )


def kind(value: str | None) -> None:
    if value is not None and value not in KINDS:
        raise KvistError(unknown("kind of artifact", str(value), KINDS))


def limit(value: int) -> int:
    if type(value) is not int or value < 0:
        raise KvistError(f"a limit is a whole number, 0 or more, not {value!r}")
    return min(value, _MOST_ROWS)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise KvistError(f"an artifact's {what} is text, not {type(value).__name__}")
    _within_limit(len(value), what)
    return storable_text(value)


def _within_limit(size: int, what: str) -> None:
    if size > MAX_CHARACTERS:
        raise KvistError(f"the {what} has {size:,} characters; the limit is {MAX_CHARACTERS:,}")
