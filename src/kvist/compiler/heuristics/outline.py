"""A rough outline of a Python script as instructions, so that the lints can read it too.

The outline is never run. It keeps only the calls, tests, loops and literals.
"""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress

from kvist.errors import BadValueError
from kvist.language import instructions as p
from kvist.language.placeholders import escape
from kvist.language.program import Program
from kvist.scripts.functions import Function, file_tools, identifier
from kvist.scripts.syntax import dotted, nodes, tree_of
from kvist.values import Json, as_text


def outline(code: str, functions: Mapping[str, Function]) -> Program:
    return Program(_Outline(functions).block(tree_of(code).body))


class _Outline:
    def __init__(self, functions: Mapping[str, Function]) -> None:
        self._functions = functions
        self._steps: list[p.Instruction] = []

    def block(self, statements: Iterable[ast.AST]) -> list[p.Instruction]:
        outer, self._steps = self._steps, []
        for statement in statements:
            self._add(statement)
        inner, self._steps = self._steps, outer
        return inner

    def _add(self, node: ast.AST) -> None:
        step: p.Instruction
        match node:
            case ast.Assign([ast.Name(name)], value):
                if (given := self._value(value, name)) == f"{{{name}}}":
                    return
                step = p.SetStep(name, given)
            case ast.If(test, body, otherwise):
                step = p.IfBlock(self._test(test), self.block(body), self.block(otherwise))
            case ast.For(item, items, body):
                step = p.EachBlock(dotted(item), self._value(items), self.block(body))
            case ast.While(test, body):
                exits = [one.test for one in nodes(body) if isinstance(one, ast.If)]
                until = [test] if not isinstance(test, ast.Constant) else exits
                step = p.RepeatBlock(
                    None, self.block(body), self._test(until[0]) if until else None
                )
            case ast.Expr(ast.Call(ast.Name("exit" | "quit") | ast.Attribute(_, "exit"))):
                step = p.DoneStep()
            case ast.Expr(value):
                if (given := self._value(value, "")) == "":
                    return
                step = p.SetStep("_", given)
            case ast.expr():
                step = p.SetStep("_", self._value(node))
            case _:
                self._steps += self.block(ast.iter_child_nodes(node))
                return
        self._steps.append(step)

    def _test(self, test: ast.expr) -> p.Condition:
        match test:
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                comparison = p.Comparison(self._value(left), "<", self._value(right))
            case _:
                comparison = p.Comparison(self._value(test), "is", "")
        return p.Condition(((comparison,),))

    def _value(self, node: ast.AST, target: str = "result") -> Json:
        """A literal, or else a text of the literals and the variables in `node`."""
        match node:
            case ast.Constant(str(text)):
                return escape(text)
            case ast.Constant(int() | float() as number) if abs(number) < 1e100:
                return number
            case ast.Name(name):
                return f"{{{name}}}"
            case ast.Call() if self._is_step(node, target or None):
                is_confirmation = dotted(node.func) == "confirm"
                return f"{{{target}}}{' yes' * is_confirmation}" if target else ""
            case ast.comprehension(_, items, tests):
                self._steps += [p.IfBlock(self._test(test), []) for test in tests]
                return self._value(items)
            case ast.IfExp(test, yes, no):
                self._steps.append(p.IfBlock(self._test(test), self.block([yes]), self.block([no])))
                return f"{{{target}}}"
        return self._joined(ast.iter_child_nodes(node))

    def _joined(self, parts: Iterable[ast.AST]) -> str:
        return " ".join(as_text(self._value(part)) for part in parts).strip()

    def _is_step(self, call: ast.Call, target: str | None) -> bool:
        """Add the instruction for a call, if there is one."""
        name, given = identifier(dotted(call.func)), [*call.args, *call.keywords]
        if name == "open":
            is_writing = any(getattr(one, "value", "") in ("w", "a") for one in call.args[1:])
            name = file_tools(self._functions)["write" if is_writing else "read"] or name
            call, target = ast.Call(call.func, call.args[:1], []), None if is_writing else target
        function = self._functions.get(name)
        if function and function.is_agent:
            self._steps.append(p.CallStep(function.name, self._joined(given), target))
        elif function:
            arguments = {}
            with suppress(BadValueError):
                named = function.arguments(call.args, {k.arg or "": k.value for k in call.keywords})
                arguments = {key: self._value(node) for key, node in named.items()}
            self._steps.append(p.ToolStep(function.name, arguments, target))
        elif name in ("input", "confirm"):
            self._steps.append(p.AskStep(self._joined(given), target))
        elif name == "print":
            self._steps.append(p.SayStep(self._joined(given)))
        return bool(function) or name in ("input", "confirm", "print")
