"""Runs a script in the sandbox and in CPython, so that a test can compare what each did.

The engine is left out, which makes a case quick enough for there to be thousands.
"""

import contextlib
import io
import json
import sys
import textwrap
import warnings

from kvist.scripts.checker import check_script
from kvist.scripts.functions import functions_of
from kvist.scripts.interpreter import Run
from kvist.scripts.requests import Answer

CONTEXT = {"tools": {"echo": {"parameters": {"properties": {"value": {}}}}}}
NOW = 1_700_000_000.25


def in_sandbox(code, zone="0"):
    """What it printed, each call of `echo` among that, and the exception that ended it."""
    problems, _ = check_script(code, CONTEXT, ())
    assert not problems, "\n".join([*map(str, problems), code])
    answers, version = {}, "{}.{}".format(*sys.version_info)
    run = Run(code, functions_of(CONTEXT), {}, answers, zone, version)
    while not run.ending:
        run.advance()
        for number in range(max(answers, default=-1) + 1, len(run.requests)):
            if (request := run.requests[number]).kind != "say":
                given = {"clock": NOW, "random": 7, "sleep": None}
                answers[number] = Answer(
                    given[request.kind] if not request.name else request.value["value"]
                )
    lines = [
        request.value if request.kind == "say" else f"echo {request.value['value']!r}"
        for request in run.requests
        if request.kind in ("say", "tool")
    ]
    return "".join(f"{line}\n" for line in lines), run.ending.error


def in_cpython(code):
    def echo(value):
        print(f"echo {(value := json.loads(json.dumps(value)))!r}")
        return value

    printed, error = io.StringIO(), None
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(action="ignore"):
        try:
            exec(code, {"echo": echo, "__name__": "__main__"})
        except Exception as caught:
            error = f"{type(caught).__name__}: {caught}".removesuffix(": ")
    return printed.getvalue(), error


def assert_agrees(code):
    """The wording of an uncaught exception may differ, as it does between versions of Python."""
    code = textwrap.dedent(code).strip("\n")
    (expected, failure), (actual, error) = in_cpython(code), in_sandbox(code)
    assert actual.split("\n") == expected.split("\n"), f"{error}\n{code}"
    assert _kind(error) == _kind(failure), f"{error}, where CPython has {failure}\n{code}"


def assert_values_agree(setup, expressions):
    """Each expression has the same `repr`, or raises the same kind of exception."""
    lines = [textwrap.dedent(setup)]
    for text in expressions:
        lines += [
            "try:",
            f"    print({text!r}, '->', repr(({text})))",
            "except Exception as error:",
        ]
        lines += [f"    print({text!r}, '->', type(error).__name__)"]
    assert_agrees("\n".join(lines))


def assert_calls_agree(setup, function, cases, messages=False):
    """As `assert_values_agree`, for many tuples of arguments. These are data, which is quicker."""
    failure = "type(error).__name__" + ", error" * messages
    assert_agrees(
        f"{textwrap.dedent(setup)}\n"
        f"import json\nfor case in json.loads({json.dumps(cases)!r}):\n"
        f"    try:\n        print(case, '->', repr(({function})(*case)))\n"
        f"    except Exception as error:\n        print(case, '->', {failure})"
    )


def problems_in(code):
    return [str(problem) for problem in check_script(textwrap.dedent(code), CONTEXT, ())[0]]


def _kind(error):
    return error and error.partition(":")[0].rpartition(".")[2]
