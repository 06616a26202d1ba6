"""Rewrites a checked script into code that gives, in Monty, the results that CPython gives.

Each `visit_` method closes one gap, mostly by calling `library`. The result is never shown or
stored, and `Rewritten.lines` leads back from it to the script.
"""

import ast
import builtins
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from kvist.scripts import gaps, generators
from kvist.scripts.modules import MODULES, PACKAGE, additions, sandbox_name, with_implied
from kvist.scripts.syntax import (
    PREFIX,
    Script,
    bindings,
    dotted,
    expression,
    fault,
    nodes,
    statements,
    yields,
)
from kvist.scripts.uses import Site, sites_of

_RUNTIME = "host", "errors", "objects", "iterators", "text", "containers", "builtins"
_TALK = {"print", "input", "confirm", "parallel", "open"}
# The methods that may make a request: those of files, paths and the clock.
_OUTSIDE = {
    *("open", "close", "flush", "write", "read_text", "write_text", "exists", "is_file"),
    *("is_dir", "mkdir", "iterdir", "glob", "now", "today", "utcnow"),
}
# Monty's own functions that go through their arguments, and so must get a set in its order.
_GOES_THROUGH = r"itertools\.(?!repeat).*|collections\.(Counter|deque)"
_TAKES_REAL_VALUES = r"(re|os|pathlib|datetime|decimal|math|textwrap)\..*|open|int|float|round"
_ORDERINGS = ast.Lt, ast.Gt, ast.LtE, ast.GtE
_TRACED = ast.stmt, ast.Call, ast.Subscript, ast.BinOp, ast.Compare


class Rewritten(NamedTuple):
    """`lines` has the script's line for each line and column of `code` where something starts."""

    code: str
    lines: dict[tuple[int, int], int]
    reads: frozenset[str]  # the names that the session's scope may give
    variables: list[str]  # those that it binds, in the order of their last assignments
    sites: list[Site]  # by the number that a call's request has

    def line_at(self, line: int, column: int) -> int:
        return self.lines.get((line, column)) or self.lines.get((line, -1), 0)


@lru_cache(maxsize=64)
def rewrite(code: str, functions: frozenset[str]) -> Rewritten:
    """The code needs `_kvist_wait` and `_kvist_settings`, which `library._host.start` describes."""
    script = Script(code, functions)
    names = frozenset(name.id for name in script.global_reads)
    # A value cannot be called, so a variable of the scope that is named `max` hides nothing.
    reads = names.difference(script.called, script.imported, ["__name__"])
    places = dict.fromkeys(sorted(script.variables.difference(script.imported)), (0, 0))
    for name, node in bindings(script.tree.body):
        if name in places:
            place = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
            places[name] = max(places[name], place)
    variables = sorted(places, key=places.__getitem__)
    sites, callees = _number_sites(script, functions)
    start = "\n".join([*_start(script, names, reads, functions), *callees.values()])
    if any(site.use == "printed" for site in sites):
        start += f"\nif $host.link.is_previewed: from {PACKAGE} import _stand_ins as $stand_ins"
    try:
        tree = _Rewriter(script, functions.union(callees)).visit(script.tree)
        tree.body[:0] = statements(start)
        text = ast.unparse(ast.fix_missing_locations(tree))
        return Rewritten(text, _lines(tree, ast.parse(text)), reads, variables, sites)
    except (RecursionError, MemoryError, SyntaxError):
        raise fault(None, "the code is nested too deeply") from None
    except ValueError:
        raise fault(None, "a number in the code is too long") from None


def _number_sites(script: Script, functions: Collection[str]) -> tuple[list[Site], dict[str, str]]:
    """Point each call whose result is not needed at a function that has the number of its site.

    It gives the sites, which begin as `library._host` has it, and those functions' definitions.
    """
    numbers, callees = {Site("needed"): 0, Site("unused"): 1}, {}
    for name, site in sites_of(script, functions).items():
        number = numbers.setdefault(site, len(numbers))
        callee = f"{PREFIX}site{number}_{name.id}"
        callees[callee], name.id = f"{callee} = $host.Function({name.id!r}, {number})", callee
    return list(numbers), callees


def _start(
    script: Script, names: Collection[str], reads: Collection[str], functions: Collection[str]
) -> Iterator[str]:
    """The script's globals: built-ins, then tools, then the variables of the session's scope."""
    yield from (f"from {PACKAGE} import _{name} as ${name}" for name in _RUNTIME)
    yield "$scope = $host.start($wait, $settings)"
    # In `[id for id in ids]`, Monty reads the built-in unless the top level also assigns the name.
    targets = nodes(loop.target for loop in script.all(ast.comprehension))
    hiding = {one.id for one in targets if isinstance(one, ast.Name)} & vars(builtins).keys()
    yield from (f"if False: {name} = None" for name in sorted(hiding))
    for name in sorted(names):
        kind = getattr(builtins, name, None)
        if name in functions:
            yield f"{name} = $host.Function({name!r})"
        elif isinstance(kind, type) and issubclass(kind, BaseException):
            yield f"{name} = $errors.named({name!r})"
        elif name in gaps.REPLACED_BUILTINS:
            yield f"{name} = $builtins.NAMES[{name!r}]"
        if name in reads:
            yield f"if {name!r} in $scope: {name} = $scope[{name!r}]"
    for module in sorted(
        with_implied(script.modules)
    ):  # a first import cannot happen in a callback
        line, alias = script.modules.get(module, 1), module.replace(".", "_")
        yield f"$host.link.line = {line}; import {sandbox_name(module)} as ${alias}"


def _lines(tree: ast.AST, written: ast.AST) -> dict[tuple[int, int], int]:
    lines: dict[tuple[int, int], int] = {}
    old, new = ([n for n in ast.walk(root) if isinstance(n, _TRACED)] for root in (tree, written))
    for source, node in zip(old, new, strict=False):
        lines.setdefault((node.lineno, node.col_offset + 1), source.lineno)
        lines.setdefault((node.lineno, -1), source.lineno)
    return lines


class _Rewriter(ast.NodeTransformer):
    def __init__(self, script: Script, functions: Collection[str]) -> None:
        self._script, self._functions, self._numbers = script, functions, count()
        self._added = additions(script.modules)
        self._deferring: set[ast.Call] = set()
        self._classes: list[str] = []
        self._selves: list[str] = []
        self._defined = {node.name for node in script.all(ast.FunctionDef)}
        self._defined |= {node.name for node in script.all(ast.ClassDef)}
        self._subclasses = {one.name for one in script.all(ast.ClassDef) if one.bases}
        self._decorated = {one.name for one in script.all(ast.FunctionDef) if one.decorator_list}
        self._deleted = {one.id for one in script.all(ast.Name) if isinstance(one.ctx, ast.Del)}
        # These rewritings slow a script down, so each is only made where it can matter.
        options = {keyword.arg for keyword in script.all(ast.keyword)}
        mentioned = {one.attr for one in script.all(ast.Attribute)}
        mentioned |= {one.id for one in script.all(ast.Name)}
        mentioned |= {one.value for one in script.all(ast.Constant) if type(one.value) is str}
        self._lists_attributes = bool(mentioned & {"vars", "__dict__", "SimpleNamespace"})
        self._guards_attributes = bool(
            self._lists_attributes or "frozen" in options or self._decorated & script.members
        )
        self._changed = {*self._added.methods, *self._added.types, *gaps.READABLE_METHODS}
        self._changed |= self._decorated
        self._has_mixed_enums = False  # whose members are texts or numbers
        for one in script.all(ast.ClassDef):
            if (base := gaps.special_base(script, one)) == "NamedTuple":
                self._changed |= {name for name, _ in bindings(one.body)}
            elif "Enum" in base and (base != "Enum" or one.bases[1:]):
                self._has_mixed_enums = True
        self._reads_errors = any(handler.name for handler in script.all(ast.ExceptHandler))
        self._operators = (
            {ast.Mult, ast.Div} if "datetime" in with_implied(script.modules) else set()
        )
        self._operators |= {ast.Add, ast.Sub} if "zoneinfo" in script.modules else set()
        used = map(script.path_of, [*script.all(ast.Name), *script.all(ast.Attribute)])
        self._has_ordered_dicts = "collections.OrderedDict" in used
        kept = [one.value for one in script.all(ast.Assign)]
        kept += [side for one in script.all(ast.Compare) for side in (one.left, *one.comparators)]
        self._has_views = any(
            isinstance(one, ast.Call) and getattr(one.func, "attr", "") in ("keys", "items")
            for one in kept
        )
        self._has_objects = bool(
            script.members & gaps.SIMULATED_METHODS
            or "order" in options
            or {"enum", "fractions", "pathlib", "functools"} & script.modules.keys()
        )

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        if result is not node and hasattr(node, "lineno"):
            for new in result if isinstance(result, list) else [result]:
                ast.copy_location(new, node)
        return result

    # Names and attributes

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return node
        if node.id in self._deleted:
            return expression("$objects.unless_deleted(NAME, TEXT)", NAME=node, TEXT=node.id)
        is_outside = node.id in self._functions or node.id in _TALK
        if is_outside and node.id not in self._script.bound:
            return expression(f"$host.WithLine({node.lineno}, {node.id!r}, NAME)", NAME=node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if self._script.path_of(node.value) in MODULES:
            return node
        if gaps.is_super(node.value):
            owner = f"{self._classes[-1]}, {self._selves[-1]}"
            return expression(f"$objects.inherited({owner}, NAME)", NAME=node.attr)
        parts = {"OWNER": self.visit(node.value), "NAME": node.attr}
        if isinstance(node.ctx, ast.Load):
            return expression("$objects.get(OWNER, NAME)", **parts)
        if self._guards_attributes:
            return expression("$objects.Attributes(OWNER)[NAME]", **parts)
        return ast.Attribute(parts["OWNER"], node.attr, node.ctx)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        """A pattern cannot hold a call."""
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        is_plain = isinstance(node.slice, ast.Slice) or isinstance(
            getattr(node.slice, "value", None), str
        )
        if self._reads_errors and isinstance(node.ctx, ast.Load) and not is_plain:
            return expression("$objects.item(WHOLE, KEY)", WHOLE=node.value, KEY=node.slice)
        return node

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        return [statement for target in node.targets for statement in self._deleting(target)]

    def _deleting(self, target: ast.expr) -> list[ast.stmt]:
        match target:
            case ast.Tuple(targets) | ast.List(targets):
                return [statement for one in targets for statement in self._deleting(one)]
            case ast.Subscript(whole, key):
                if isinstance(key, ast.Slice):
                    bounds = [one or ast.Constant(None) for one in (key.lower, key.upper, key.step)]
                    key = expression("$objects.Slice(BOUNDS)", BOUNDS=bounds)
                parts = {"WHOLE": self.visit(whole), "KEY": self.visit(key)}
                return statements("$objects.delete_item(WHOLE, KEY)", **parts)
        name = dotted(target)
        return statements(f"$objects.unless_deleted({name}, {name!r}); {name} = $objects.MISSING")

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        for alias in node.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            alias.name, alias.asname = sandbox_name(module), alias.asname or module
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.module == "__future__":
            return ast.Pass()
        return ast.ImportFrom(sandbox_name(node.module or ""), node.names, 0)

    # Calls

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, path = node.func, self._script.path_of(node.func)
        name = (path or dotted(function)).rpartition(".")[2] or getattr(function, "attr", "")
        if gaps.is_parallel(self._script, node, self._functions):
            node.args[0] = self._deferred(node.args[0])
        if node in self._deferring:
            pass
        elif isinstance(function, ast.Attribute) and self._is_plain_method(function):
            function.value = self.visit(function.value)
        elif not isinstance(function, ast.Name) or function.id in self._deleted:
            node.func = self.visit(function)
        node.args = list(map(self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        if re.fullmatch(_GOES_THROUGH, path):
            node.args = [a if type(a) is ast.Starred else self._in_order(a) for a in node.args]
        if self._has_mixed_enums and node.args and self._takes_real_values(function, name, path):
            node.args = [expression("*$enum.unwrapped((ALL,))", ALL=node.args)]
        if name in self._added.types:
            node.func = expression("$objects.constructor(TYPE)", TYPE=node.func)
        elif isinstance(function, ast.Name) and name in self._subclasses:
            node.args.insert(0, node.func)
            node.func = expression("$errors.create")
        elif node in self._deferring or self._may_request(function, name, path):
            if isinstance(node.func, ast.Attribute) and not path:
                parts = {"OWNER": node.func.value, "NAME": node.func.attr}
                node.func = expression("$objects.get(OWNER, NAME)", **parts)
            node.args[:0] = [ast.Constant(node.lineno), node.func]
            node.func = expression("$host.call")
        return node

    def _is_plain_method(self, method: ast.Attribute) -> bool:
        """Monty can call it, and does so faster than `objects.get`."""
        is_type = dotted(method.value) in vars(builtins) or self._script.path_of(method.value)
        is_changed = method.attr in self._changed or "enum" in self._script.modules
        return not (is_changed or is_type or gaps.is_super(method.value))

    def _takes_real_values(self, function: ast.expr, name: str, path: str) -> bool:
        """Whether it is one of Monty's functions for texts or numbers."""
        if path or not isinstance(function, ast.Attribute):
            return bool(re.fullmatch(_TAKES_REAL_VALUES, path or name))
        return hasattr(str, name) and name != "format" and name not in self._script.members

    def _may_request(self, function: ast.expr, name: str, path: str) -> bool:
        if isinstance(function, ast.Name) and not path:
            is_builtin = name in vars(builtins) and name not in _TALK
            return name in self._functions or not (is_builtin or name in self._defined)
        return name in _OUTSIDE or path.partition(".")[0] in ("os", "glob", "time", "random")

    def _deferred(self, calls: ast.expr) -> ast.expr:
        """In `parallel(...)`, each call gives its request and does not make it."""
        for call in gaps.parallel_calls(calls):
            assert isinstance(call, ast.Call)
            call.func = ast.copy_location(ast.Attribute(call.func, "later", ast.Load()), call)
            self._deferring.add(call)
        if isinstance(calls, ast.GeneratorExp):
            return ast.copy_location(ast.ListComp(calls.elt, calls.generators), calls)
        return calls

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return expression("''.join([PARTS])", PARTS=list(map(self.visit, node.values)))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        return expression(
            "$text.field(VALUE, CONVERSION, SPEC)",
            VALUE=self.visit(node.value),
            CONVERSION=chr(node.conversion) if node.conversion > 0 else "",
            SPEC=self.visit(node.format_spec) if node.format_spec else "",
        )

    # Loops

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        inner, is_last = node.elt, True
        for loop in reversed(node.generators):
            one = ast.comprehension(loop.target, expression("[$one]"), loop.ifs, 0)
            parts = {"ITEMS": loop.iter, "BODY": ast.ListComp(inner, [one])}
            inner = expression("$iterators.expression(ITEMS, lambda $one: BODY)", **parts)
            inner = inner if is_last else expression("$iterators.flattened(ALL)", ALL=inner)
            is_last = False
        return inner

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter, node.ifs = self._in_order(node.iter), list(map(self._test, node.ifs))
        return node

    def visit_For(self, node: ast.For) -> ast.For:
        self.generic_visit(node)
        node.iter = self._in_order(node.iter)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.Starred:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = expression("$iterators.listed(ITEMS)", ITEMS=node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.Assign:
        self.generic_visit(node)
        unpacks = all(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
        if unpacks and not isinstance(node.value, ast.Tuple):
            node.value = self._in_order(node.value)
        return node

    def _in_order(self, items: ast.expr) -> ast.expr:
        return expression("$iterators.each(ITEMS)", ITEMS=items)

    # Operators and truth

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if type(node.op) in self._operators:
            return self._operating(node.op, node.left, node.right)
        if isinstance(node.op, ast.Mod) and isinstance(getattr(node.left, "value", None), str):
            return expression("$text.percent(FORM, ALL)", FORM=node.left, ALL=node.right)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if type(node.op) not in self._operators:
            return node
        match node.target:  # whose parts are worked out only once
            case ast.Name():
                start, target, parts = "", "WHOLE", dict[str, ast.expr](WHOLE=node.target)
            case ast.Attribute(owner, name):
                start, target, parts = "$whole = WHOLE", f"$whole.{name}", {"WHOLE": owner}
            case ast.Subscript(whole, key) if not isinstance(key, ast.Slice):
                start, target = "$whole, $key = WHOLE, KEY", "$whole[$key]"
                parts = {"WHOLE": whole, "KEY": key}
            case _:
                return node
        update = f"{start}\n{target} = $objects.update({type(node.op).__name__!r}, {target}, VALUE)"
        return statements(update, VALUE=node.value, **parts)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if self._has_ordered_dicts and [type(op) for op in node.ops] in ([ast.Eq], [ast.NotEq]):
            equal = expression("$containers.equal(A, B)", A=node.left, B=node.comparators[0])
            return equal if isinstance(node.ops[0], ast.Eq) else ast.UnaryOp(ast.Not(), equal)
        if self._has_mixed_enums and [type(op) for op in node.ops] in ([ast.In], [ast.NotIn]):
            found = expression("$enum.is_in(A, B)", A=node.left, B=node.comparators[0])
            return found if isinstance(node.ops[0], ast.In) else ast.UnaryOp(ast.Not(), found)
        is_ordering = any(isinstance(op, _ORDERINGS) for op in node.ops)
        if not (is_ordering and (self._has_objects or self._has_views)):
            return node
        if len(node.ops) == 1:
            return self._operating(node.ops[0], node.left, node.comparators[0])
        a, b, links = expression("a"), expression("b"), []
        for op, right in zip(node.ops, node.comparators, strict=True):
            plain = ast.Compare(a, [op], [b])
            test = self._operating(op, a, b) if isinstance(op, _ORDERINGS) else plain
            links.append(expression("(lambda a, b: TEST, lambda: RIGHT)", TEST=test, RIGHT=right))
        return expression("$objects.chain(LEFT, LINKS)", LEFT=node.left, LINKS=links)

    def _operating(self, operator: ast.AST, left: ast.expr, right: ast.expr) -> ast.expr:
        name = type(operator).__name__
        return expression("$objects.operate(NAME, A, B)", NAME=name, A=left, B=right)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        if not self._has_objects:
            return node
        values = [expression("$objects.boxed(IT)", IT=value) for value in node.values]
        return expression("$objects.unboxed(ALL)", ALL=ast.BoolOp(node.op, values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        node.operand = self._test(node.operand) if isinstance(node.op, ast.Not) else node.operand
        return node

    def visit_If(self, node: ast.If | ast.While | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = self._test(node.test)
        return node

    visit_While = visit_IfExp = visit_If

    def _test(self, test: ast.expr) -> ast.expr:
        return expression("$objects.truth(TEST)", TEST=test) if self._has_objects else test

    # Exceptions

    def visit_Raise(self, node: ast.Raise) -> Any:
        self.generic_visit(node)
        parts = [part for part in (node.exc, node.cause) if part]
        return statements("raise $errors.to_native(PARTS)", PARTS=parts) if parts else node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        self.generic_visit(node)
        return statements(
            "if not TEST:\n raise $errors.to_native($errors.named('AssertionError')(MESSAGE))",
            TEST=self._test(node.test),
            MESSAGE=[node.msg] if node.msg else [],
        )

    def visit_Try(self, node: ast.Try) -> ast.Try:
        """One handler takes every carrier, and chooses by the exception that it carries."""
        self.generic_visit(node)
        carrier, choice = f"{PREFIX}error{next(self._numbers)}", statements("raise")
        for handler in reversed(node.handlers):
            naming = f"{handler.name} = $errors.from_native({carrier})" if handler.name else ""
            choice = statements(
                f"if $errors.matches({carrier}, WANTED):\n BODY\nelse:\n REST",
                WANTED=handler.type or expression("$errors.Error"),
                BODY=statements(naming) + handler.body,
                REST=choice,
            )
        if node.handlers:
            node.handlers = [ast.ExceptHandler(expression("$errors.Carrier"), carrier, choice)]
        return node

    def visit_With(self, node: ast.With) -> Any:
        """Monty's own would hand `__exit__` the carrier, and let it swallow a gap."""
        self.generic_visit(node)
        if "__exit__" not in self._script.members and "contextlib" not in self._script.modules:
            return node
        body = node.body
        for item in reversed(node.items):
            block = f"$block{next(self._numbers)}"
            body = statements(
                f"{block} = $errors.WithBlock(MANAGER)\n"
                f"try:\n TARGET = {block}.value\n BODY\n"
                f"except $errors.Carrier as {block}_error:\n"
                f" if not {block}.swallows({block}_error): raise\n"
                f"finally:\n {block}.leave()",
                MANAGER=item.context_expr,
                TARGET=item.optional_vars or expression("$unused"),
                BODY=body,
            )
        return body

    # Functions and classes

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        parameters = [*node.args.posonlyargs, *node.args.args]
        self._selves.append(parameters[0].arg if parameters else "None")
        node.returns = None
        self.generic_visit(node)
        self._selves.pop()
        if yields(node.body):
            node.body = generators.body_without_yield(node)
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg, None)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value))

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        fields = [one for one in node.body if isinstance(one, ast.AnnAssign)]
        base = gaps.special_base(self._script, node)
        node.decorator_list = list(map(self.visit, node.decorator_list))
        if base == "TypedDict":
            return statements(f"{node.name} = $containers.Dict")
        if base == "NamedTuple":
            making = expression(
                "$containers.named_tuple([FIELDS], [DEFAULTS])",
                FIELDS=[ast.Constant(dotted(field.target)) for field in fields],
                DEFAULTS=[self.visit(field.value) for field in fields if field.value],
            )
            node.decorator_list.append(making)
            node.bases, node.body = [], [one for one in node.body if one not in fields]
        elif base:
            self._make_enum(node, base)
        else:
            node.bases = list(map(self.visit, node.bases))
        self._classes.append(node.name)
        node.body = [new for member in node.body for new in self._member(member)] or [ast.Pass()]
        self._classes.pop()
        if self._lists_attributes and not (base or set(map(dotted, node.bases)) & self._defined):
            node.body += statements("__assigned__ = ()")
        return node

    def _make_enum(self, node: ast.ClassDef, base: str) -> None:
        mixin = node.bases[0] if len(node.bases) > 1 else None
        assigned = [one for one in node.body if isinstance(one, ast.Assign | ast.AnnAssign)]
        bound = bindings(one for one in assigned if one.value)
        names = tuple(name for name, _ in bound if not name.startswith("__"))
        node.bases = [
            expression("$enum.MixedEnum" if mixin and base == "Enum" else f"$enum.{base}")
        ]
        node.decorator_list[:0] = [expression("$enum.with_members(A, B)", A=names, B=mixin)]

    def _member(self, member: ast.stmt) -> list[ast.stmt]:
        if isinstance(member, ast.AnnAssign):  # a dataclass reads its annotations
            member.annotation = ast.Constant(ast.unparse(member.annotation))
            member.value = member.value and self.visit(member.value)
            return [member]
        if isinstance(member, ast.Assign) and isinstance(target := member.targets[0], ast.Tuple):
            names = list(map(dotted, target.elts))
            if all(names) and len(member.targets) == 1:  # Monty cannot unpack in a class's body
                listed = ", ".join(names)
                lines = [f"$all = (lambda {listed}: [{listed}])(*$iterators.listed(VALUE))"]
                lines += [f"{name} = $all[{place}]" for place, name in enumerate(names)]
                unpacking = statements("\n".join(lines), VALUE=self.visit(member.value))
                return [ast.copy_location(one, member) for one in unpacking]
        visited = self.visit(member)
        if not (isinstance(visited, ast.FunctionDef) and visited.decorator_list):
            return visited if isinstance(visited, list) else [visited]
        # Monty has no decorators on methods. `@x.setter` needs the old `x`, hence another name.
        name, decorators, visited.decorator_list = visited.name, visited.decorator_list, []
        visited.name = f"{PREFIX}{next(self._numbers)}_{name}"
        value = expression(visited.name)
        for decorator in reversed(decorators):
            value = ast.Call(decorator, [value], [])
        [assignment] = statements(f"{name} = VALUE", VALUE=value)
        return [visited, ast.copy_location(assignment, member)]
