from fuzz import CONTEXT, damage, expand, fuzz

from kvist import KvistError
from kvist.compiler.lowering import lower
from kvist.language.checker import check
from kvist.language.parser import parse

GRAMMAR = {
    "S": [
        *("$N = $E", "print($E, $E)", "$F", "$S\n$S", "$N += $E", "$N, $N = $E, $E", "$E"),
        *("return $E", "exit()", "pass", "$N: int = $E", "if $E:\n $S", "print('\\n'.join($E))"),
        *("if $E:\n $S\nelif $E:\n $S\nelse:\n $S", "while $E:\n $L", "while True:\n $L"),
        *("for $N in $E:\n $L", "for $N in range($E):\n $L", "for $N in range($K, $K):\n $S"),
        *("z = []\nfor y in $E:\n $S\n z.append($E)", "for $N in $E.splitlines():\n $S"),
        *("try:\n $N = $F\n $S\nexcept Exception as $N:\n $S", "try:\n $S\nexcept:\n $S"),
        *("with open($E) as f:\n $N = f.read()", "def main():\n $S\nmain()", "import os"),
    ],
    "L": ["$S", "break", "continue", "if $E:\n $L\n$L", "if $E:\n $L\nelse:\n $L", "$S\n$L"],
    "E": [
        *("$N", "$K", "$N", "$K", "$N", "$F", "[$E, $E]", "{'{x}': $E}", "f'{{{$N}}} {$N.total}'"),
        *("$E[$K]", "$N.total", "$N.get($K)", "($E + $E)", "($E $O $E)", "($E < $N < $E)"),
        *("(not $E)", "($E if $E else $E)", "[$E for $N in $E]", "$N.strip()", "str($E)"),
        *("int($E)", "len($E)", "'{} {a}'.format($E, a=$E)", "', '.join([$E, $E])", "(-$K)"),
    ],
    "F": ["find($E)", "orders()", "input($E)", "poet($E, tone=$E)", "find(b=$E, é=$E)"],
    "O": ["==", "<", "in", "not in", "is not", ">", "and", "or"],
    "N": ["x", "y", "z", "end", "ﬁ", "_"],
    "K": [
        *("0", "'total'", "2", "''", "' '", "'{x}'", "'{'", "'a, b'", "'\\ud800'", "'-> x'"),
        *("None", "True", "1.5", "1e999", "0x" + "f" * 1100, "b''", "[]", "{}", "'\\n'", "..."),
    ],
}


def attempt(code):
    if not (program := lower(code, CONTEXT)):
        raise KvistError("it stays Python")
    try:
        check(program, CONTEXT)
        again = parse(str(program).encode().decode())
    except KvistError as error:
        raise AssertionError("its listing does not parse") from error
    assert again == program


def test_code_is_refused_or_else_becomes_a_program_that_prints():
    fuzz(1000, lambda dice: damage(dice, expand(dice, GRAMMAR, "S")), attempt)
