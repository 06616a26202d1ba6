"""`html`, `urllib.parse` and `difflib` do what CPython's do."""

import random

import pytest
from scripts.against_cpython import assert_calls_agree, assert_values_agree, problems_in

URLS = [
    *("https://Ann:pw@Ex.com:8080/a;x/b;p=1?q=1&q=2&r=#top?", "ex.com/a?b", "//ex.com", ""),
    *("mailto:a@b.se", " HTTP://[::1]:80/\n", "http://a:x/", "http://[::1", "file:///a", "a#b#c"),
]
TEXTS = ["", "a b+c/d~é&=€", "%41%zz%e9%C3%A9+%", "a=1&a=2&b=&c&&d=x=y", "<a href='x'>&\"</a>"]


@pytest.mark.parametrize("function", ["urlparse", "urlsplit"])
def test_addresses(function):
    parts = "p, p.hostname, p.username, p.password, p.geturl(), p._replace(query='').geturl()"
    setup = f"import urllib.parse\nsplit = urllib.parse.{function}"
    cases = [[url] for url in URLS]
    assert_calls_agree(setup, f"lambda url: [({parts}) for p in [split(url)]]", cases)
    assert_calls_agree(setup, "lambda url: split(url).port", cases, messages=True)


def test_quoting():
    setup = "from html import escape\nfrom urllib.parse import "
    names = "quote, quote_plus, unquote, unquote_plus, parse_qs, parse_qsl"
    each = f"lambda text: [f(text) for f in ({names}, escape)]"
    more = "lambda text: (parse_qs(text, True), escape(text, False), quote(text, safe='&'))"
    for function in each, more:
        assert_calls_agree(setup + names, function, [[text] for text in TEXTS])
    assert_values_agree(
        setup + "quote, urlencode\nquery = {'a b': [1, 'é'], 'c': None}",
        ["urlencode(query)", "urlencode(query, True)", "urlencode([(1, ' ')], quote_via=quote)"],
    )


def test_likeness():
    draw = random.Random(1)

    def word(longest):
        return "".join(draw.choices("aaabbcde fghé", k=draw.randint(0, longest)))

    assert_calls_agree(
        "from difflib import SequenceMatcher",
        "lambda a, b: [(m.ratio(), m.get_opcodes()) for m in [SequenceMatcher(None, a, b)]]",
        [[word(longest), word(longest)] for longest in [12] * 100 + [300] * 12],
    )
    cases = [[word(6), [word(6) for _ in range(20)], 3, 0.4] for _ in range(20)]
    assert_calls_agree("import difflib", "difflib.get_close_matches", cases)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import json\nimport urllib.request", "through its tools"),
        ("import html\nhtml.unescape('&lt;')", "str.replace()"),
        ("import difflib\ndifflib.SequenceMatcher(str.isspace, 'a', 'b')", "pass None"),
        ("from urllib import parse\nparse.quote('é', encoding='latin-1')", "leave it out"),
    ],
)
def test_what_they_lack_is_refused(code, advice):
    [problem] = problems_in(code)
    assert problem.startswith("line 2,") and advice in problem
