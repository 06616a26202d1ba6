import datetime
import enum
import io
import json
import uuid
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from kvist.errors import BadValueError
from kvist.values import MAX_DEPTH, as_text, to_json


class Colour(enum.StrEnum):
    RED = "red"


class Label(str):
    pass


@dataclass
class Box:
    content: Any


class Model(BaseModel):
    content: Any


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC), "2024-01-02T03:00:00+00:00"),
        (datetime.timedelta(minutes=1), 60.0),
        (Decimal("1.10"), "1.10"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (PurePosixPath("a/b"), "a/b"),
        (b"\xff", "/w=="),
        (Colour.RED, "red"),
        (Label("a"), "a"),
        (Label("a\ud800"), "a\ufffd"),
        ({3, 1, 2}, [1, 2, 3]),
        ({"a", 1}, [1, "a"]),
        (range(2), [0, 1]),
        (namedtuple("Pair", "a b")(1, 2), [1, 2]),
        ({1: None, Colour.RED: True}, {"1": None, "red": True}),
        ({"a": 1}.items(), [["a", 1]]),
        (Box(Model(content=datetime.date(2024, 1, 2))), {"content": {"content": "2024-01-02"}}),
    ],
)
def test_conversions(value, expected):
    converted = to_json(value)
    assert (converted, type(converted)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (float("nan"), "^the result cannot be stored: JSON has no nan"),
        ({"rows": [1, Box(io.StringIO())]}, "field rows.1.content of the result.*StringIO"),
        (Model(content=io.BytesIO), "field content of the result"),
        (Model(content=object()), "field content of the result"),
        ({1: "a", "1": "b"}, "two of its keys"),
        ([1 << 5000], "too large"),
        (Box, "not JSON"),
        (Mock(), "a Mock is not JSON"),
    ],
)
def test_what_cannot_be_stored_is_named(value, message):
    with pytest.raises(BadValueError, match=message):
        to_json(value, "the result")


def test_nesting_has_a_limit():
    deep = json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    assert to_json(deep) == deep
    ring = []
    ring += [ring, ring]
    with pytest.raises(BadValueError, match="contains itself"):
        to_json(ring)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(JSON)
def test_json_is_copied_as_it_is_and_reads_back_from_text(value):
    original = [[value]]
    copy = to_json(original)
    assert copy == original == json.loads(as_text(original))
    assert copy[0] is not original[0]


def test_as_text():
    assert as_text('a "b"') == 'a "b"'
    assert as_text({"é": [1, None, True]}) == '{"é": [1, null, true]}'
