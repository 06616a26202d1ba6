"""A program written against a release keeps working in every later one."""

import pytest
from released import api
from released.compatibility import broken

import kvist

OLD = "f: def (a, /, b, c=1, *, d=None)"


def test_nothing_listed_is_removed_or_changed():
    assert api.listed()
    assert broken(api.listed(), api.current()) == []


def test_everything_public_is_listed():
    new = sorted(set(api.current()) - set(api.listed()))
    assert new == [], f"make these private, or promise them with: {api.COMMAND}"


@pytest.mark.parametrize(
    "new",
    [
        "f: def (a, /, b, c=1, *, d=None, e=2)",
        "f: def (a, /, b, c=1, e=2, *, d=None)",
        "f: def (renamed, b=0, c=1, d=None, *more, **options)",
    ],
)
def test_a_signature_may_grow(new):
    assert broken([OLD], [new]) == []


@pytest.mark.parametrize(
    "new",
    [
        "g: def (a, /, b, c=1, *, d=None)",
        "f: async (a, /, b, c=1, *, d=None)",
        "f: def (a, /, b, c=1)",
        "f: def (a, /, b, c=2, *, d=None)",
        "f: def (a, /, b, c, *, d=None)",
        "f: def (a, /, b, *, c=1, d=None)",
        "f: def (a, b, /, c=1, *, d=None)",
        "f: def (a, /, renamed, c=1, *, d=None)",
        "f: def (a, /, b, e=2, c=1, *, d=None)",
        "f: def (a, /, b, c=1, *, d=None, e)",
    ],
)
def test_a_signature_may_not_change_what_a_call_means(new):
    assert broken([OLD], [new]) == [OLD]


def test_changes_to_the_code_are_seen(monkeypatch):
    before = api.current()
    monkeypatch.delattr(kvist.Session, "cancel")
    monkeypatch.setattr(kvist.Session, "step", lambda self, count=1: None)
    monkeypatch.setattr(kvist.IO, "warn", lambda self, text: None, raising=False)
    assert broken(before, api.current()) == [
        "kvist.IO: protocol of ask, say",
        "kvist.Session.cancel: def ()",
    ]
