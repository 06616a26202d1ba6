"""Any text lowers, stays Python or is refused, and what lowers does what Python would have done."""

import random
import re
from textwrap import indent

from hypothesis import given
from hypothesis import strategies as st

from kvist import Runtime
from kvist.compiler.lowering import lower
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.parser import parse

CONTEXT = {"tools": {"f": {"parameters": {"properties": {"x": {}}}}}, "agents": {"g": ""}}


class Scripts:
    """Random scripts over the variables a and b. Each `while` asks, so it ends with the answers."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def one_of(self, *forms):
        return re.sub("TEXT|TEST", self.expand, self.random.choice(forms))

    def expand(self, found):
        if found[0] == "TEXT":
            return self.one_of("a", "b", "'p'", "'q'", "input('?')", "f'{a}-{b}'", "(TEXT + 'p')")
        return self.one_of(
            *["a == 'p'", "a != 'q'", "'p' in a", "a not in ['p', 'r']", "a", "input('?') == 'q'"],
            *["not (TEST)", "(TEST and TEST)", "(TEST or TEST)"],
        )

    def block(self, depth=0, in_loop=False):
        return "\n".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth, in_loop):
        def body(in_loop=True):
            return indent(self.block(depth + 1, in_loop), "  ")

        match self.random.randrange(8 if depth < 2 else 4):
            case 3 if in_loop:
                return self.one_of("if TEST: break", "if TEST: continue", "break")
            case 4 | 5:
                return f"{self.one_of('if TEST:')}\n{body(in_loop)}\nelse:\n{body(in_loop)}"
            case 6:
                return f"{self.one_of('while True:', 'while TEST:')}\n  a = input('?')\n{body()}"
            case 7:
                start = self.one_of("for _ in range(2):", "for b in ['p', a]:", "for c in [TEXT]:")
                return f"{start}\n{body()}"
        return self.one_of(
            *[
                "print(TEXT, [a])",
                "a = input('?')",
                "b = TEXT if TEST else TEXT",
                "b += TEXT",
                "print(b)",
            ]
        )


class Person:
    def __init__(self):
        self.events, self.answers = [], list("pqrqppqr")

    def say(self, *texts):
        self.events.append(" ".join(map(str, texts)))

    def ask(self, prompt):
        self.events.append(prompt)
        if not self.answers:
            raise EOFError
        return self.answers.pop()


def test_programs_do_what_python_does():
    compared = 0
    for seed in range(400):
        code = f"a = input('?')\nb = 'q'\n{Scripts(seed).block()}\nprint(a)"
        if not (program := lower(code)):
            continue
        expected, actual = Person(), Person()
        try:  # noqa: SIM105
            exec(code, {"print": expected.say, "input": expected.ask})
        except EOFError:
            pass
        Runtime(io=actual).run(program)
        assert actual.events == expected.events, f"{code}\n\n{program}"
        compared += 1
    assert compared > 200


def lowers_or_is_refused(code):
    try:
        program = lower(code, CONTEXT)
    except ProgramError as error:
        assert all(problem.line >= 1 and problem.column >= 1 for problem in error.problems)
        return False
    if not program:
        return False
    assert parse(str(program)) == program, code
    check(program, CONTEXT)
    return True


@given(st.text(st.characters()))
def test_any_text(text):
    lowers_or_is_refused(text)
    lowers_or_is_refused(f"print({text!r} + a + {text[::-1]!r})\nf({{{text!r}: {text!r}}})")


SCRAPS = [
    *["f(a)", "g(a, k=[1])", "g()", "f(*a)", "a[0]", "a[b]", "a[True]", "a.b", "[]", "{}", "None"],
    *["-1", "-True", "1.5", "b'x'", "...", "'{a}'", "'\\ud800'", "f'{a!r}'", "0x" + "f" * 4000],
    *["len(a)", "int('x')", "range(a)", "range(9**9)", "str()", "print()", "[c for c in a]", "''"],
    *["'{0}{}'.format(a)", "'-'.join(a)", "a.lower()", "(lambda: 1)", "(c := 1)", "{'k': a}"],
]


def test_damaged_scripts():
    lowered = 0
    for seed in range(1500):
        scripts = Scripts(seed)
        tokens = re.findall(r"'[^']*'|\w+|.|\n", scripts.block(depth=1))
        values = [n for n, token in enumerate(tokens) if re.fullmatch(r"[ab2]|'.*", token)]
        for place in scripts.random.choices(values, k=2):
            tokens[place] = scripts.random.choice(SCRAPS)
        lowered += lowers_or_is_refused("".join(tokens))
    assert lowered > 50
