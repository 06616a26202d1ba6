"""`json`, `csv`, `string` and `textwrap` in a script, against CPython."""

import json
import random

from scripts.against_cpython import assert_agrees, assert_calls_agree, assert_values_agree


def document(rng, depth=2):
    if depth and (kind := rng.random()) < 0.7:
        parts = [document(rng, depth - 1) for _ in range(rng.randint(0, 3))]
        return parts if kind < 0.35 else {rng.choice("abé"): part for part in parts}
    return rng.choice([None, True, -12, 0, 1.5e-7, 1e22, float("-inf"), "", 'a"\n', "é\\"])


def test_generated_json_texts():
    rng, cases = random.Random(1), []
    for _ in range(700):
        text = json.dumps(document(rng), indent=rng.choice([None, 1]))
        place = rng.randrange(len(text) + 1)
        rest = text[place + rng.choice([0, 1, 1, 999]) :]
        cases.append([text[:place] + rng.choice(["", "", *"\"',:]}\\\n0-.e"]) + rest])
    setup = """
        import json
        def read(text):
            try:
                return json.loads(text), json.loads(text, object_pairs_hook=tuple, parse_int=str)
            except json.JSONDecodeError as error:
                return str(error), error.msg, error.lineno, error.colno, error.pos, error.doc
    """
    assert_calls_agree(setup, "read", cases)


def test_generated_json_values():
    rng = random.Random(2)
    choices = {"indent": [None, 0, 2, "\t"], "sort_keys": [0, 1], "ensure_ascii": [True, False]}
    cases = [(document(rng), {k: rng.choice(v) for k, v in choices.items()}) for _ in range(200)]
    assert_calls_agree("", "lambda value, options: json.dumps(value, **options)", cases)


def test_json():
    assert_values_agree(
        """
        import io, json
        from collections import OrderedDict, namedtuple
        from decimal import Decimal
        from json.decoder import JSONDecodeError
        Point, file = namedtuple("Point", "x y"), io.StringIO()
        """,
        [
            "json.dumps({'a': Point(1, Point(2, Decimal(3)))}, default=str, indent=1)",
            "json.dumps({3, 1}, default=list), json.dumps(OrderedDict(b=1, a=2))",
            "json.dumps({1})",
            "json.dump([1], file), file.seek(0), json.load(file, parse_int=Decimal)",
            """json.loads('{"a": {"b": 1.5}}', object_hook=echo, parse_float=str)""",
            """json.loads('{"b": 1, "a": NaN}', object_pairs_hook=OrderedDict)""",
            "json.loads('[NaN, 1]', parse_constant=str)",
            r"""json.loads('"a\nb"', strict=False), json.loads(b'[1]', object_hook=len)""",
            "json.loads('\\ufeff1')",
            "json.loads(None)",
            "json.decoder.JSONDecodeError is JSONDecodeError, str(JSONDecodeError('No', 'a', 0))",
        ],
    )


def test_a_json_error_is_a_value_error():
    assert_agrees("""
        import json
        try:
            json.loads("{'a': 1}")
        except ValueError as error:
            print(repr(error), isinstance(error, json.JSONDecodeError))
            raise
    """)


def test_generated_csv():
    rng, cases = random.Random(3), []
    for _ in range(300):
        cells = [None, 1, 2.5, True, "", "a b", " a", 'a"b', "a,b;c", "a\nb", "é"]
        rows = [rng.choices(cells, k=rng.randint(0, 3)) for _ in range(rng.randint(1, 3))]
        options = {"delimiter": rng.choice(",;\t"), "quoting": rng.choice([0, 0, 1, 2, 3])}
        options |= rng.choice([{}, {}, {"lineterminator": "\n"}, {"escapechar": "\\"}])
        cases.append((rows, options, "".join(rng.choices('aa1,,"" \n', k=rng.randint(0, 12)))))
    setup = """
        import csv, io
        def both_ways(rows, options, noise):
            file = io.StringIO()
            csv.writer(file, **options).writerows(rows)
            file.seek(0)
            records = list(csv.DictReader(io.StringIO(noise), skipinitialspace=len(rows) > 2))
            return file.getvalue(), records, list(csv.reader(file, **options))
    """
    assert_calls_agree(setup, "both_ways", cases)


def test_csv_records():
    assert_agrees("""
        import csv, sys
        from decimal import Decimal
        out = csv.DictWriter(sys.stdout, ["a", "b"], "?", quoting=csv.QUOTE_NONNUMERIC)
        out.writeheader()
        out.writerows({"a": echo(n)} for n in range(2))
        out.writerow({"a": Decimal("1.50"), "b": {3, 1}})
        csv.DictWriter(sys.stdout, ["a"], extrasaction="ignore").writerow({"a": 1, "c": 2})
        try:
            out.writerow({"c": 1})
        except ValueError as error:
            print(error)
        try:
            csv.writer(sys.stdout).writerow(5)
        except csv.Error as error:
            print(error)
    """)


def test_string():
    names = "ascii_letters digits hexdigits octdigits punctuation whitespace printable"
    assert_values_agree(
        "import string\nfrom string import Template",
        [
            *(f"string.{name}" for name in names.split()),
            "string.capwords(' aB  cd'), string.capwords('a-b', '-')",
        ],
    )


def test_generated_templates():
    rng = random.Random(4)
    parts = ["$a", "${a}", "$b", "$$", "$", "{", "}", "a", " ", "\n", "$c"]
    cases = [["".join(rng.choices(parts, k=rng.randint(0, 4)))] for _ in range(200)]
    function = """lambda text: (it := Template(text)) and print(
        repr(it.safe_substitute(a=1)), it.is_valid(), it.get_identifiers()
    ) or it.substitute({"a": 1, "b": 2}, a=[3])"""
    assert_calls_agree("from string import Template", function, cases, messages=True)


def wrappings(seed, count):
    rng, cases = random.Random(seed), []
    words = ["a", "to", "well-known", "x-ray", "e-e-e-e", "so--then", "1-2", "née.", "---", "-"]
    words += ["extraordinarily", "\t", "\n", " ", " ", " ", " ", " ", "  ", "\xa0"]
    choices = {
        "initial_indent": ["* "],
        "subsequent_indent": ["  ", "    "],
        "max_lines": [1, 2, 3],
    }
    choices |= {"placeholder": ["…", " .."], "tabsize": [2]}
    for name in "break_long_words", "break_on_hyphens", "drop_whitespace", "replace_whitespace":
        choices[name] = [False]
    for _ in range(count):
        options = {name: rng.choice(one) for name, one in choices.items() if rng.random() < 0.25}
        cases.append(
            ("".join(rng.choices(words, k=rng.randint(0, 14))), rng.randint(5, 24), options)
        )
    return cases


def test_generated_wrapping():
    function = "lambda text, width, options: textwrap.wrap(text, width, **options)"
    assert_calls_agree("import textwrap", function, wrappings(5, 600))


def test_generated_margins():
    rng = random.Random(6)
    parts = ["  ", " ", "\t", "\n", "\n", "\n  ", "word", "one two"]
    cases = [["".join(rng.choices(parts, k=rng.randint(0, 9)))] for _ in range(300)]
    function = """lambda text: (
        dedent(text), indent(text, "> "), indent(text, "#", len), shorten(text, 12), fill(text, 6)
    )"""
    assert_calls_agree("from textwrap import *", function, cases)
