"""Python in, line syntax out."""

from textwrap import dedent

import pytest

from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.evaluation import fill
from kvist.language.lowering import lower
from kvist.language.parser import parse


def tool(returns=None, **parameters):
    properties = {name: {"type": kind} for name, kind in parameters.items()}
    return {"parameters": {"properties": properties}, "returns": returns and {"type": returns}}


CONTEXT = {
    "tools": {
        "get_page": tool("string", url="string"),
        "store": tool(key="string", value="object"),
        "links": tool("array", url="string"),
        "is_up": tool("boolean"),
        "price": tool("number"),
        "mail.send-now": tool(**{"from": "string", "reply-to": "string"}),
        "print": tool(document="string"),
        "poet": tool(),
    },
    "agents": {"poet": "", "fact checker": ""},
    "scope": ["a", "b", "items"],
}

LOWERED = {
    'name = input("Name? ")\nprint("Hi", name + "!")': "ask Name? -> name\nsay Hi {name}!",
    'print("{} and {x}".format(a, x=b))': "say {a} and {b}",
    'print(", ".join([a, "x"]) + str(3))': "say {a}, x3",
    'print(a["x"][0].y, items[-1], a.get("z"))': "say {a.x.0.y} {items.-1} {a.z}",
    "print(get_page(input()))": "ask Your answer? -> answer\n"
    "tool get_page url={answer} -> page\nsay {page}",
    'page = "x"\nprint(get_page(a), page)': "set page = x\n"
    "tool get_page url={a} -> page_2\nsay {page_2} {page}",
    'store("k", value={"n": [-1, a, None]})': 'tool store key=k value={"n": [-1, "{a}", null]}',
    "mail_send_now(a, reply_to=b)": "tool mail.send-now from={a} reply-to={b}",
    "mail.send_now(from_=a)": "tool mail.send-now from={a}",
    "print_(a)\npoet()\npoet_(a)": "tool print document={a}\ntool poet\ncall poet {a}",
    'fact_checker("Check", a, tone="dry")': 'call "fact checker" "Check\\n{a}\\ntone: dry"',
    "x, y = a, 2\nx += '!'": "set x = {a}\nset y = 2\nset x = {x}!",
    "x = a\nx": "set x = {a}\nsay {x}",
    "import sys\ndef main():\n  'Hm'\n  return a\nif __name__ == '__main__':\n  main()": "say {a}",
    "x = input('Q').strip().lower()\nif x in ('y', 'ok'): exit()": "ask Q -> x\n"
    "if {x} is y or {x} is ok\ndone\nend",
    "if not (int(a) < 3 or 'x' in b.lower()): exit()": "if {a} >= 3 and {b} does not contain x\n"
    "done\nend",
    "if 1 < a <= 5: exit()": "if 1 < {a} and {a} <= 5\ndone\nend",
    "if len(items) == 0: exit()": "if {items} is empty\ndone\nend",
    "if is_up(): exit()": "tool is_up -> is_up_result\nif {is_up_result} is true\ndone\nend",
    "print('y' if a == 1 else 'n')": "if {a} is 1\nset choice = y\nelse\nset choice = n\nend\n"
    "say {choice}",
    "for i in range(3): print(a)": "repeat 3\nsay {a}\nend",
    "for i in range(1, 3): print(i)": "each i in [1, 2]\nsay {i}\nend",
    "for x in a.splitlines(): print(x)": "each x in {a}\nsay {x}\nend",
    "print('\\n'.join(items))": "each line in {items}\nsay {line}\nend",
    "x = [get_page(u) for u in items]": "each u in {items}\ntool get_page url={u} -> result\n"
    "end -> x",
    "x = []\nfor u in items:\n  x.append(u)": "each u in {items}\nset result = {u}\nend -> x",
    "while True:\n  x = input('Q')\n  if x == 'y': break": "repeat\nask Q -> x\nuntil {x} is y",
    "x = 'n'\nwhile x != 'y':\n  x = input('Q')": "set x = n\nrepeat\nask Q -> x\nuntil {x} is y",
    "try:\n  x = get_page(a)\n  print(x)\nexcept Exception as e:\n  print(e)": "tool get_page "
    "url={a} -> x, e\nif {e} is not empty\nsay {e}\nelse\nsay {x}\nend",
}


@pytest.mark.parametrize("code", LOWERED)
def test_lowers(code):
    program = lower(code, CONTEXT)
    assert program == parse(LOWERED[code])
    assert check(program, CONTEXT) == []


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('print("{a} {{a}} -> b")', "{a} {{a}} -> b"),
        ('print("{" + a + "}")', "{1}"),
        ('print("{" + "a}")', "{a}"),
        ('print(f"{{a}} {{{a}}}")', "{a} {1}"),
        ('print("x\\ndone")', "x\ndone"),
    ],
)
def test_text_is_never_read_as_line_syntax(code, said):
    [step] = parse(str(lower(code, CONTEXT))).instructions
    assert fill(step.text, {"a": 1}) == said


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("print(a)\nprint(", 2, "never closed"),
        ("get_pages(a)", 1, "did you mean 'get_page'"),
        ("import os\nos.system('ls')", 2, r"\.system\(\)"),
        ("__import__('os')", 1, "unknown function"),
        ("get_page(a, b)", 1, "too many arguments"),
        ("get_page(a, url=b)", 1, "twice"),
        ("get_page(**a)", 1, r"\*\*"),
        ("print(a + b)", 1, "arithmetic"),
        ("print(int(input()) + int(input()))", 1, "arithmetic"),
        ("print(int(price()))", 1, "rounding"),
        ("print(a.upper())", 1, r"\.upper\(\)"),
        ("x = a.upper()\nprint(x)", 2, "remove"),
        ("print(f'{a:.2f}')", 1, "formats"),
        ("print(get_page(a)[0])", 1, "has no part"),
        ("print(a['x.y'])", 1, "not supported"),
        ("print(1e999)", 1, "JSON has no"),
        ("if a and is_up(): exit()", 1, "an if of its own"),
        ("x = ''\nfor u in items:\n  x += u", 3, "its own x"),
        ("x = ''\nfor u in items:\n  x = u\nprint(x)", 4, "its own x"),
        ("while True:\n  print(a)\n  for u in items:\n    a = u", 2, "its own a"),
        ("while True:\n  print(a)\n  a = b.upper()", 2, "remove"),
        ("x = [1]\nfor u in items:\n  x.append(u)", 3, "append"),
        ("x = []\ny = x\nfor u in items:\n  x.append(u)", 4, "append"),
        ("for u in items:\n  break", 1, "break"),
        ("try:\n  poet()\n  poet()\nexcept:\n  pass", 1, "only call"),
        ("def f(x):\n  print(x)\nf(1)", 1, "def"),
        ("print(a)\n" * 1001, 1001, "more than 1000 instructions"),
        ("#" * 50_001, 1, "longer than"),
        ("x = " + "-" * 40_000 + "1", 1, "nested"),
        ("x = " + "'a' + " * 5000 + "a", 1, "nested"),
        ("if " + " and ".join(["(a == 1 or b == 2)"] * 40) + ": exit()", 1, "comparisons"),
        ("x = \0", 1, "null|not text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refuses_with_a_place(code, line, message):
    with pytest.raises(ProgramError, match=message) as caught:
        lower(code, CONTEXT)
    assert caught.value.problems[0].line == line


def test_the_checker_reports_lines_of_the_python():
    code = dedent("""\
        # a comment

        if a == 1:
            print(missing)""")
    assert [problem.line for problem in check(lower(code, CONTEXT), CONTEXT)] == [4]
