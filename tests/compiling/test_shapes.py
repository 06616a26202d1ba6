"""Which files a request names, and what a compiler is shown of files and results."""

import pytest

from kvist.compiler.shapes import files_named, head_of, shape_of


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("Copy a.txt to out/b.md.", ["a.txt", "out/b.md"]),
        ("Mail ann@example.com (see notes.txt), not https://example.com/a.pdf", ["notes.txt"]),
        ("Summiere „mein bericht.csv“", ["mein bericht.csv"]),
        ("Lis « mes ventes.csv »", ["mes ventes.csv"]),
        ("It's Bo's list.txt", ["list.txt"]),
        ('Do "copy it to a.txt"', ["copy it to a.txt", "a.txt"]),
        ("请汇总sales.csv的金额", ["sales.csv", "请汇总sales.csv"]),
        ("बिक्री.csv का योग", ["बिक्री.csv"]),
        (r"Join ~/x.csv and C:\d\y.csv", ["~/x.csv", r"C:\d\y.csv"]),
        ("3.5 times 1.25", []),
    ],
)
def test_files_are_found_in_any_language(words, names):
    assert files_named(words) == names


def test_a_head_has_no_byte_order_mark():
    assert head_of("\ufeffa,b\r\n1,2\r\n") == "a,b\n1,2"


@pytest.mark.parametrize("odd", ["price (EUR)", "@type", "नाम", "2024"])
def test_an_odd_key_does_not_hide_the_fields_of_a_record(odd):
    assert list(shape_of([{"id": 1, "name": "x", odd: 2.5}])["properties"]) == ["id", "name", odd]


def test_keys_that_are_dates_or_addresses_are_not_shown():
    for keys in ("2031-05-17", "2031-05-18"), ("a@example.com", "b@example.com"):
        assert "properties" not in shape_of([dict.fromkeys(keys, 1)])
