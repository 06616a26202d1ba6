"""Each parser just under and far over its limits, and on what once took it quadratic time or more.

Each group runs in a child process, which the system stops at a cap on memory or on CPU time.
"""

import resource
import subprocess
import sys
import zlib

import pytest

from kvist.compiler.lowering import lower
from kvist.errors import KvistError, ProgramError
from kvist.history import exports
from kvist.language.checker import check
from kvist.language.evaluation import fill, holds
from kvist.language.parser import parse
from kvist.stores.memory import MemoryStore
from kvist.text import without_passwords

MEMORY, SECONDS = 1 << 30, 30


def checked(source):
    if problems := check(parse(source)):
        raise ProgramError(problems)


def same(left, right):
    return holds(parse("if {a} is {b}\nend").instructions[0].condition, {"a": left, "b": right})


def nested(depth, inside=""):
    return "[" * depth + inside + "]" * depth


def numbered(template, count):
    return "".join(template.format(n) for n in range(count))


def json_in_text_in_json(layers, first):
    value = "1"
    for depth in [98] * layers + [first]:
        value = nested(depth, '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"')
    return value


def imported(value="0", padding=0):
    header = {"kvist": "session", "format": 1, "id": "s", "entries": 1, "inherited": 0}
    entry = f'{{"kind":"ScopeChange","seq":1,"values":{{"x":{value}}}}}'.encode()
    line = entry[:-1] + b',"crc":"%08x"}' % zlib.crc32(entry)
    exports.import_bytes(MemoryStore(), exports._line(header) + b"\n" * padding + line, "file")


def line_syntax():
    yield None, checked, "say " + "a" * 9_999_990
    yield "10,000,000 characters", checked, "say a\n" * 10_000_000
    yield None, parse, ":\n" * 100_000
    yield "100,000 lines", checked, ":\n" * 5_000_000
    yield None, checked, "repeat\n" * 100 + f"= x {nested(100)}\n" + "end\n" * 100
    yield "more than 100 deep", checked, "repeat\n" * 1_000_000
    yield "more than 100 deep", checked, f"= x {nested(200_000)}"
    yield None, fill, "{x}" * 19, {"x": "a" * 1_000_000}
    yield "20,000,000 characters", fill, "{x}" * 100_000, {"x": "a" * 1_000_000}


def checker():
    yield None, checked, numbered("= v{} 1\n", 10_000) + "if 1 is 1\ndone\nend\n" * 10_000
    yield "needs a number", checked, "if " + numbered("a{} < 1 or ", 20_000) + "1 < 2\nend"
    yield "unknown variable", checked, "= x 1\nsay " + "{x}" * 100_000 + numbered("{{v{}}}", 300)
    names = numbered("= " + "ab" * 20 + "{} 1\n", 3000)
    yield "unknown variable", checked, names + numbered(": {{" + "ba" * 20 + "{}}}\n", 300)


def texts():
    yield None, same, "a" + "\u0301\u0316" * 200_000, "b"
    deep = parse(f"= x {json_in_text_in_json(12, 49)}").instructions[0].value
    yield None, same, deep, json_in_text_in_json(12, 98)
    yield None, without_passwords, "://:" * 200_000


def lowered(code):
    if lower(code) is None:
        raise KvistError("it stays Python")


def python_subset():
    yield None, lowered, f"print('{'a' * 199_990}')"
    yield "200,000 characters", lowered, "x = 1\n" * 10_000_000
    yield None, lowered, f"x = {nested(57)}"
    yield "nested too deeply", lowered, "x = " + "not " * 12_000 + "y"
    yield None, lowered, "x = 1\n" * 1000
    yield "stays Python", lowered, "x = 1\n" * 8000
    yield None, lowered, "if input() in [" + "1," * 100 + "]: print(1)"
    yield "stays Python", lowered, "a = input()\nif " + "(a < 1 or a < 2) and " * 1000 + "a: exit()"
    yield None, lowered, "for n in range(1000): print(n)"
    yield "stays Python", lowered, f"for n in range({10**100}): print(n)"


def growing_python():
    yield "stays Python", lowered, "x = " + "'{0}{0}{0}{0}'.format(" * 25 + "'a'" + ")" * 25
    yield "stays Python", lowered, "if input() in [" + "1," * 10_000 + "]: print(1)"
    jumps = " if input():\n  if input(): continue\n" * 8
    yield "stays Python", lowered, f"for x in y:\n{jumps} z = [{'1,' * 24_000}]"
    loops = "".join(f"{' ' * n}while input():\n{' ' * n} v{n} = [a]\n" for n in range(9))
    yield None, lowered, "".join(f"v{n} = 1\n" for n in range(9)) + loops


def imports():
    yield None, imported, nested(198)
    yield "more than 200 deep", imported, nested(10_000_000)
    exports.MAX_BYTES = 50_000_000  # a tenth of the real one, which needs a higher cap
    yield None, imported, "0", 49_999_000
    yield "too big", imported, "0", 200_000_000
    yield "line 1", exports.import_bytes, MemoryStore(), b"ab\n" * 16_000_000, "file"


@pytest.mark.parametrize(
    "group", [line_syntax, checker, texts, python_subset, growing_python, imports]
)
def test_under_a_cap_on_memory_and_time(group):
    child = subprocess.run([sys.executable, __file__, group.__name__], capture_output=True)
    assert child.returncode == 0, child.stderr.decode()[-2000:]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    for number, (refusal, function, *arguments) in enumerate(globals()[sys.argv[1]](), 1):
        print("case", number, file=sys.stderr, flush=True)
        try:
            function(*arguments)
        except KvistError as error:
            assert refusal and refusal in str(error), str(error)[:300]
        else:
            assert not refusal, "it was accepted"
