"""The example's store is held to the contract, in the way that docs/extending.md describes."""

import runpy
from contextlib import closing
from pathlib import Path

import pytest
from stores.test_conformance import *  # noqa: F403

EXAMPLE = Path(__file__).parents[1] / "examples" / "dict_store.py"


@pytest.fixture
def store():
    with closing(runpy.run_path(EXAMPLE)["DictStore"]()) as store:
        yield store
