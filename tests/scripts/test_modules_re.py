"""`re` in a script, against CPython."""

import random

import pytest
from scripts.against_cpython import (
    assert_agrees,
    assert_calls_agree,
    assert_values_agree,
    in_sandbox,
)

EVERYTHING = r"""
    import re
    def facts(found):
        return found and (found.regs, found.groups("-"), found.lastindex)
    def everything(pattern, flags, text, pos, endpos):
        it = re.compile(pattern, flags)
        return (
            [facts(how(text)) for how in (it.search, it.match, it.fullmatch)],
            [facts(how(text, pos, endpos)) for how in (it.search, it.match, it.fullmatch)],
            it.findall(text), it.findall(text, pos, endpos), it.split(text), it.split(text, 1),
            it.sub("-", text), it.subn(r"<\g<0>>", text, 2), it.flags, it.groups,
        )
"""
ATOMS = [*"aab. é", r"\w", r"\W", r"\d", r"\s", r"\S", r"\n", "[ab]", r"[^\w-]", r"[\d\s$]"]
PLACES = ["^", "$", "$", r"\b", r"\B", r"\A", r"\Z", "(?=a)", r"(?!\w)", "(?<=a)", r"(?<!\s)"]


def pattern(rng, depth=2):
    """No repeated group can match nothing, which is refused."""
    parts = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        repeat = rng.choice(["", "", "", "*", "+", "?", "*?", "+?", "{1,2}"])
        if kind < 0.2:
            parts.append(rng.choice(PLACES))
        elif kind < 0.45 and depth:
            inner = "|".join(pattern(rng, depth - 1) for _ in range(rng.randint(1, 2)))
            opening = rng.choice(["(", "(", "(?:", "(?m:", "(?s:"])
            parts.append(f"{opening}(?:{inner}){rng.choice('ab') * bool(repeat)}){repeat}")
        else:
            parts.append(rng.choice(ATOMS) + repeat)
    return "".join(parts)


def generated(seed, count):
    rng, cases = random.Random(seed), []
    for _ in range(count):
        letters = rng.choice(["aab \n", "abA1 \n-", "ab é²\u0301٣\x1c\n"])
        text = "".join(rng.choices(letters, k=rng.randint(0, 7)))
        flags, pos = rng.choice([0, 0, 0, 2, 8, 16, 256]), rng.randint(0, 3)
        cases.append((pattern(rng), flags, text, pos, pos + rng.randint(0, 6)))
    return cases


def test_generated_patterns():
    assert_calls_agree(EVERYTHING, "everything", generated(1, 250))


def test_matches_and_patterns():
    assert_values_agree(
        r"""
        import re
        it = re.compile(r"(?i)(?P<word>[a-z]+)(?P<number>\d)?(x(y))?", re.M)
        found = it.search("- Abc!", 1)
        """,
        [
            "it, it.pattern, it.flags, it.groups, dict(it.groupindex), re.compile(it) is it",
            "found, found[0], found['word'], found.group(1, 'number'), found.groupdict('')",
            "found.span('word'), found.start('number'), found.end(1), found.pos, found.endpos",
            "found.lastgroup, found.lastindex, found.string, found.re is it",
            "it.match('axy').lastindex",
            r"found.expand(r'\g<word>\2\n')",
            "isinstance(found, re.Match), isinstance(it, re.Pattern), bool(found)",
            "found.group(9)",
            "found.span('nothing')",
            "next(re.finditer('b', 'abb')).span(), next(re.finditer('c', 'abb'), None)",
            r"re.findall('(?P<a>.)(?P=a)|(b)(?(2)c|d)', 'aabc'), re.findall(r'(a?)\1', 'aab')",
            r"re.findall('a  # not a ( or a [\n [ #] \\# $', 'a #\n', re.VERBOSE)",
            r"re.findall('(?x: a # )\n) b', 'a b'), re.findall(r'(?a:\w)\w', 'éaé')",
            r"re.findall(r'\w+', '❤️ 12 m² हिन्दी'), re.findall(r'\b\w+\b', 'née', re.A)",
            "re.split(',', 'a,b', maxsplit=-1), re.sub('a', 'b', 'aa', count=1), re.escape('a. ')",
            "re.split('(?=[A-Z])', 'OneTwo'), re.sub('^', '> ', 'a\\nb\\n', flags=re.M)",
            "re.findall('(a*)?b', 'ab'), re.findall('(?:a*,?)+', 'a,b')",
            "re.findall('(a)(?:b*)*', 'a')",
            "re.compile(it, re.I)",
            "re.search('a', None)",
            "re.findall('a*', 5)",
            "re.sub('a', 5, 'a')",
            "re.sub('a', lambda found: 5, 'a')",
            "re.compile(5)",
        ],
    )


def test_templates():
    templates = [r"\1x", r"\g<1>0", r"\g<b>", r"\2|\t\\", r"$1\.", r"\0\101", r"\3", r"\g<3>"]
    templates += [r"\g<c>", r"a\d", r"\é\_", "\\"]
    cases = [("(a)(?P<b>b)?", template, "ab a") for template in templates]
    assert_calls_agree("import re", "re.sub", cases)


def test_a_bad_pattern_can_be_caught():
    assert_agrees("""
        import re
        for pattern in "(a", "a**", "[z-a]":
            try:
                re.compile(pattern)
            except re.error as error:
                print(error, error.msg, error.pos, isinstance(error, re.error))
    """)


def test_a_replacement_can_call_a_tool():
    assert_agrees(r"""
        import re
        print(re.subn(r"\d+", lambda found: str(echo(int(found[0])) * 2), "1 and 22"))
    """)


@pytest.mark.parametrize(
    ("built", "advice"), [("(?=a)*", "in a simpler way"), ("(a*)+", "must match some text")]
)
def test_a_gap_in_a_built_pattern_ends_the_script(built, advice):
    code = f"import re\ntry:\n    re.compile(echo({built!r}))\nexcept Exception:\n    pass"
    assert advice in in_sandbox(code)[1]
