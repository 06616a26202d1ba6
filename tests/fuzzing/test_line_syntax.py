from contextlib import suppress

from fuzz import CONTEXT, damage, expand, fuzz

from kvist.errors import BadValueError, KvistError
from kvist.language import instructions as p
from kvist.language.checker import check
from kvist.language.evaluation import count_of, evaluate, fill, holds, items_of
from kvist.language.parser import parse
from kvist.language.schema import fit_arguments

SCOPE = {"x": {"total": 3, "a": [1.5, None, "é"]}, "y": '```json\n[1, {"b": "2"}]```', "z": 10**400}
GRAMMAR = {
    "S": [
        *("say $V", "set $N = $V", "tool find $A=$V $A=$V$B", "? $V $V$B", "@poet $V$B", "done"),
        *("= $N $V", "! $W$B", "tool orders$B", "# $V", "$S\n$S", "if $C\n$S\nend"),
        *("IF $C then\n$S\nelse if $C:\n$S\nelse\n$S\nend if", "each $N in $V\n$S\nend$B"),
        *("for each $N in $V, $V in parallel\n$S\nend", "repeat\n$S\nuntil $C"),
        *("repeat $P times\n$S\nend", "repeat 0\n$S\nend"),
    ],
    "V": ["$W", "$P", "$P", '"$W $W"', "'$W'", "“$W”", "[$V, $V]", '{"$W": $V}', "$V $V", "$V$V"],
    "W": [
        *("1", "yes", "x", "", "-0.0", "1e999", "NaN", "null", "true", "9" * 1300, "it's", "->"),
        *("and", "or", "is", "not", "empty", "then", "in", "parallel", "times", "does", "contain"),
        *("\\ud800", "\\u007bx}", "\\n", '\\"', "{", "}", "{{x}}", "a=b", ":", ",", "\U000e0041"),
        *("less than", "at most", "[]", "{}", "日本", "\ud800"),
    ],
    "P": ["{$N}", "{$N.total}", "{$N.0}", "{x.a.-1}", "{y.1.b}", "{$N.1e400}", "{{{$N}}}"],
    "N": ["x", "y", "z", "é", "end"],
    "A": ["a", "b", "c", '"$W"'],
    "B": ["", " -> $N", "", " -> $N, $N", " -> , $N"],
    "C": ["$V $O $V", "$P $O $P", "$V is not empty", "$C and $C", "$C or $C"],
    "O": ["is", "<", "contains", "is not", "does not contain", ">=", "==", "!="],
}


def run(step):
    match step:
        case p.AskStep() | p.SayStep() | p.CallStep():
            fill(step.text, SCOPE).encode()
        case p.SetStep():
            evaluate(step.value, SCOPE)
        case p.ToolStep():
            parameters = CONTEXT["tools"]["find"]["parameters"]
            fit_arguments(evaluate(step.arguments, SCOPE), parameters)
        case p.IfBlock(condition) | p.RepeatBlock(until=p.Condition() as condition):
            holds(condition, SCOPE)
        case p.EachBlock():
            items_of(step.items, SCOPE)
        case p.RepeatBlock():
            count_of(step.count, SCOPE)


def attempt(source):
    program = parse(source)
    check(program, CONTEXT)
    for step in p.walk(program.instructions):
        with suppress(BadValueError):
            run(step)
    try:
        again = parse(str(program).encode().decode())
    except KvistError as error:
        raise AssertionError("its listing does not parse") from error
    assert again == program


def test_a_program_is_refused_or_else_checks_runs_and_prints():
    fuzz(1000, lambda dice: damage(dice, expand(dice, GRAMMAR, "S")), attempt)


def test_a_hidden_character_above_the_basic_plane_prints_as_itself():
    attempt("say a\U000e0041")
