"""What is read from a request's wording."""

import pytest

from kvist.compiler.examples import COMPUTING_EXAMPLES, EXAMPLES
from kvist.compiler.keywords import intent_of


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("Ask me for a port", "asks surely_asks"),
        ("Ask first name and last name", "asks"),
        ("ask the poet for a sonnet", ""),
        ("Let me pick a colour", "asks"),
        ("Wipe the disk, but ask first", "asks needs_consent has_condition"),
        ("Publish it once I’ve approved", "asks needs_consent has_condition"),
        ("Send it to Bo for approval", ""),
        ("Look up my confirmation number", ""),
        ("Ask if I like cats", "asks surely_asks"),
        ("Tell me if it rains", "shows"),
        ("Water it unless it rains", "has_condition"),
        ("Keep guessing until I say stop", "asks repeats"),
        ("My tyres keep losing air", ""),
        ("Check with me which room", "asks"),
        ("Check with me before you post it", "asks needs_consent has_condition"),
        ("Hold my mail until Friday", ""),
        ("Show each of them", "iterates shows"),
        ("Say 'ask me if I agree'", ""),
        ("who is on call?", "is_question"),
        ("who is on call? page them", ""),
    ],
)
def test_intent(asked, expected):
    found = intent_of(asked, ["poet"])._asdict()
    assert {name for name, is_there in found.items() if is_there} == set(expected.split())


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.request)
def test_the_examples_bear_out_their_hints(example):
    intent = intent_of(example.request)
    assert intent.asks == ("input(" in example.script)
    assert intent.repeats == ("while " in example.script)
    assert "if " in example.script or not intent.has_condition
    assert not intent.computes


@pytest.mark.parametrize("example", COMPUTING_EXAMPLES, ids=lambda example: example.request)
def test_the_computing_examples_are_told_from_the_others(example):
    assert intent_of(example.request).computes
