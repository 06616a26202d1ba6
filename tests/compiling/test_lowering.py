"""Python in, line syntax out."""

import pytest

from kvist.compiler.lowering import lower
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.evaluation import fill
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
    "scope": ["a", "b", "items", "order"],
    "types": {"items": "array", "order": "object"},
}

LOWERED = {
    'name = input("Name? ")\nprint("Hi", name + "!")': "ask Name? -> name\nsay Hi {name}!",
    'print("{} and {x}".format(a, x=b))': "say {a} and {b}",
    'print(a + ", x" + str(3), True, None)': "say {a}, x3 True None",
    'store(order["x"].y, items[-1])': "tool store key={order.x.y} value={items.-1}",
    "print(items, is_up())": "tool is_up -> is_up_result\n"
    "say {items.as_python} {is_up_result.as_python}",
    "get_page(str(price()))": "tool price -> price_result\n"
    "tool get_page url={price_result.as_python}",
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
    "x = poet_(a)\nif not (int(x) < 3 or 'x' in x.lower()): exit()": "call poet {a} -> x\n"
    "if {x} >= 3 and {x} does not contain x\ndone\nend",
    "x = int(input('Q'))\nif 1 < x <= 5: exit()": "ask Q -> x\nif 1 < {x} and {x} <= 5\ndone\nend",
    "if len(items) == 0: exit()": "if {items} is empty\ndone\nend",
    "if is_up(): exit()": "tool is_up -> is_up_result\nif {is_up_result} is true\ndone\nend",
    "print('y' if items else 'n')": "if {items} is not empty\nset choice = y\nelse\n"
    "set choice = n\nend\nsay {choice}",
    "for i in range(3): print(a)": "repeat 3\nsay {a}\nend",
    "for i in range(1, 3): print(i)": "each i in [1, 2]\nsay {i}\nend",
    "x = [get_page(u) for u in items]": "each u in {items}\ntool get_page url={u} -> result\n"
    "end -> x",
    "x = []\nfor u in items:\n  x.append(u)": "each u in {items}\nset result = {u}\nend -> x",
    "while True:\n  x = input('Q')\n  if x == 'y': break": "repeat\nask Q -> x\nuntil {x} is y",
    "x = 'n'\nwhile x != 'y':\n  x = input('Q')": "set x = n\nrepeat\nask Q -> x\nuntil {x} is y",
    "try:\n  x = get_page(a)\n  print(x)\nexcept Exception:\n  print('no')": "tool get_page "
    "url={a} -> x, error\nif {error} is not empty\nsay no\nelse\nsay {x}\nend",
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
    "code",
    [
        # What line syntax would get wrong
        "print(f'{price():.2f}')",
        "print(f'{a!r}')",
        "print(', '.join(items))",
        "print(order.get('note'))",
        "for n, item in enumerate(items): print(n, item)",
        "for line in get_page(a).splitlines(): print(line)",
        "for letter in get_page(a): print(letter)",
        "if a == b: exit()",
        "if get_page(a) == 'Oslo': exit()",
        "if price() < 3: exit()",
        "if 'x' in items: exit()",
        "if input() == input(): exit()",
        "if input() < 'm': exit()",
        "if get_page(a): exit()",
        "x = 'n'\nwhile x != 'y':\n  x = input()\n  x = get_page(x)",
        "print(int(input()))",
        "get_page(input().strip())",
        "x = input().upper()\nprint(x)",
        "print(order['name'][0])",
        "print((1, 2))",
        "get_page(get_page(a) + 2)",
        "get_page(get_page(a) + order['days'])",
        "print('EUR ' + price())",
        "try:\n  get_page(a)\nexcept Exception as e:\n  print(e)",
        "try:\n  get_page(order['url'])\nexcept Exception:\n  pass",
        "try:\n  a = get_page(b)\nexcept Exception:\n  pass\nprint(a)",
        "if input() and is_up(): exit()",
        "x = ''\nfor u in items:\n  x = u\nprint(x)",
        "while True:\n  print(a)\n  for u in items:\n    a = u",
        "x = []\ny = x\nfor u in items:\n  x.append(u)",
        # What it has no words for
        "print(a + b)",
        "print(order['x.y'])",
        "print(1e999)",
        "for u in items:\n  break",
        "try:\n  poet()\n  poet()\nexcept:\n  pass",
        "def f(x):\n  print(x)\nf(1)",
        "get_page(**order)",
        "get_pages(a)",
        "print(a)\n" * 1001,
        "if " + " and ".join(["(items or order)"] * 40) + ": exit()",
    ],
    ids=lambda code: code[:40],
)
def test_stays_python(code):
    assert lower(code, CONTEXT) is None


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("print(a)\nprint(", 2, "never closed"),
        ("#" * 200_001, 1, "longer than"),
        ("x = " + "-" * 40_000 + "1", 1, "nested"),
        ("x = " + "'a' + " * 5000 + "a", 1, "nested"),
        ("x = \0", 1, "null|not text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_not_python_is_refused_with_a_place(code, line, message):
    with pytest.raises(ProgramError, match=message) as caught:
        lower(code, CONTEXT)
    assert caught.value.problems[0].line == line


def test_the_checker_reports_lines_of_the_python():
    code = "# a comment\n\nif is_up():\n    print(missing)"
    assert [problem.line for problem in check(lower(code, CONTEXT), CONTEXT)] == [4]
