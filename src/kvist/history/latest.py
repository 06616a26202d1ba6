"""The list that `kvist ls` and the monitor show: the latest first, filtered and searched."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kvist.errors import KvistError
from kvist.stores.labels import has_all
from kvist.stores.listing import Place
from kvist.stores.protocol import SessionRecord
from kvist.stores.search.sessions import PreparedSearch
from kvist.values import Json

Row = dict[str, Json]

_SEARCHED_AT_ONCE = 51  # a usual page, and one to tell whether more follow
_CURSOR = re.compile(r"(-?\d{1,20}(?:\.\d{1,20})?(?:e[+-]\d{1,2})?)((?:_\d{1,18})+)", re.ASCII)


class Found(NamedTuple):
    """`row` is from `overview_of`. `seqs` are the entries in which a search found its terms."""

    place: Place
    row: Row
    seqs: Sequence[int] = ()


def filtered(
    candidates: Iterable[tuple[Place, SessionRecord]],
    row_of: Callable[[SessionRecord], Row],
    where: dict[str, Json] | None,
    status: str | None,
) -> Iterator[Found]:
    """With a `where`, even an empty one, an eval's sessions are left out."""
    for place, record in candidates:
        row = row_of(record)
        has_status = row["died"] if status == "died" else status in (None, row["status"])
        if has_status and (
            where is None or (has_all(row["metadata"], where) and "eval" not in row)
        ):
            yield Found(place, row)


def searched(
    listed: Iterator[Found], search: PreparedSearch, names_of: Callable[[Row], Sequence[str]]
) -> Iterator[Found]:
    while batch := list(islice(listed, _SEARCHED_AT_ONCE)):
        seqs = search.find({row["id"]: names_of(row) for _, row, _ in batch})
        yield from (Found(at, row, seqs[row["id"]]) for at, row, _ in batch if row["id"] in seqs)


def cursor_of(time: float, *numbers: int) -> str:
    return "_".join([repr(float(time)), *(f"{number:d}" for number in numbers)])


def read_cursor(text: str, name: str, numbers: int = 1) -> tuple[Place, list[int]]:
    """A place, and the numbers that follow it. `name` is the option that `text` was given for."""
    if not (found := _CURSOR.fullmatch(text)) or found[2].count("_") != numbers:
        raise KvistError(f"{name} takes the cursor of an earlier page, not {text[:80]!r}")
    number, *rest = map(int, found[2].split("_")[1:])
    return Place(float(found[1]), number), rest
