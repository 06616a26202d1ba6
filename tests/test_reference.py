"""The manual's names, signatures, commands and flags are those of the code, and it misses none."""

import ast
import inspect
import re
import shlex
from functools import cached_property, reduce
from importlib import import_module
from typing import get_args

import pytest
from manual import FENCED, PAGES, ROOT, blocks_of, commands_in, name_of, text_of

import kvist
from kvist.cli import kvist as command_line
from kvist.core.entries import AnyEntry
from kvist.scripts.modules import MODULES

API, EXTENDING, COMMANDS = (
    ROOT / "docs" / f"{name}.md" for name in ("api", "extending", "commands")
)
PROTOCOLS = kvist.Compiler, kvist.IO, kvist.Oracle, kvist.Store
MADE_BY_KVIST = kvist.Context, kvist.Entry, kvist.Instruction, kvist.SharedState
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def entries_in(text):
    """The code in the first cell of each row: each name, with its parameters or None."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    found = re.finditer(r"`([\w.]+)(?:\((.*?)\))?`", " ".join(cells))
    return {entry[1]: entry[2] for entry in found}


def documented(module):
    _, *sections = re.split(r"^## (kvist\.\w+)$", text := text_of(API), flags=re.MULTILINE)
    if module != "kvist":
        return entries_in(sections[sections.index(module) + 1])
    of_stores = {k: v for k, v in entries_in(text_of(EXTENDING)).items() if k.startswith("Store.")}
    return entries_in(text.partition("\n## kvist.")[0]) | of_stores


def members_of(name, owner):
    """A protocol's methods are listed once, and a dataclass's fields in its signature."""
    listed = {member for other in PROTOCOLS if other is not owner for member in vars(other)}
    implements = inspect.isclass(owner) and any(issubclass(owner, other) for other in PROTOCOLS)
    return {
        f"{name}.{member}"
        for member, value in vars(owner).items()
        if not member.startswith("_")
        and member not in getattr(owner, "__dataclass_fields__", ())
        and (
            inspect.isfunction(value) or isinstance(value, property | cached_property | classmethod)
        )
        and not (implements and owner is not kvist.Session and member in listed)
    }


def parameters_of(function):
    """As the page writes them: without types, and with `...` for a default that is no literal."""

    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and not is_literal(default):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return [plain(parameter) for parameter in parameters if parameter.name != "self"]


def is_literal(value):
    try:
        return ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        return False


def twins():
    rows = re.findall(r"^\| `Session\.(\w+)\(.*?` \| `(a\w+)` \|", text_of(API), re.MULTILINE)
    return dict(rows)


@pytest.mark.parametrize("module", ["kvist", "kvist.testing", "kvist.hugin"])
def test_the_reference_has_every_public_name_and_no_other(module):
    names = {name for name in documented(module) if "." not in name}
    assert names == set(import_module(module).__all__)


@pytest.mark.parametrize("module", ["kvist", "kvist.testing"])
def test_the_reference_has_every_method_and_property(module):
    public = import_module(module)
    members = set().union(*(members_of(name, getattr(public, name)) for name in public.__all__))
    assert members - {*documented(module), *(f"Session.{t}" for t in twins().values())} == set()


@pytest.mark.parametrize("module", ["kvist", "kvist.testing"])
def test_the_signatures_are_true(module):
    for name, written in documented(module).items():
        real = reduce(getattr, name.split("."), import_module(module))
        if written is not None:
            assert parameters_of(eval(f"lambda {written}: None")) == parameters_of(real), name
        elif callable(real) and real not in (*PROTOCOLS, *MADE_BY_KVIST):
            assert real.__init__ is Exception.__init__, f"{name} needs its signature"


def test_async_twins_take_the_same_parameters():
    for blocking, twin in twins().items():
        blocking, twin = getattr(kvist.Session, blocking), getattr(kvist.Session, twin)
        assert inspect.iscoroutinefunction(twin)
        assert parameters_of(twin) == parameters_of(blocking)


def commands_under(command, path="kvist"):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands_under(inner, f"{path} {name}")


def flags_of(command):
    names = (name for parameter in command.params for name in parameter.opts)
    return {name for name in names if name.startswith("-")}


def test_the_commands_page_or_one_that_it_links_to_names_every_command_and_flag():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", text_of(COMMANDS)))
    texts = [text_of(COMMANDS), *(text_of(COMMANDS.with_name(name)) for name in linked)]
    for path, command in commands_under(command_line):
        # Only pages that speak of this command count. One that is the default is in brackets.
        about = [text for text in texts if re.search(rf"{path}\b", text.replace("[", ""))]
        assert about, path
        assert flags_of(command) - set(FLAG.findall(" ".join([texts[0], *about]))) == set(), path


def command_named(words):
    """The command, and the words that are left for it."""
    command, words = command_line, list(words)
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    return command, words


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_in_blocks_parse(page):
    for line in (line for block in blocks_of(page) for line in commands_in(block)):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for simple in re.split(r"\0(?:[|&;<>]+|do)(?=\0|$)", "".join(f"\0{w}" for w in words)):
            program, *arguments = simple.removeprefix("\0until").split("\0")[1:] or [""]
            if program.rpartition("/")[2] == "kvist" and not {"--help", "--version"} & {*arguments}:
                command, rest = command_named(arguments)
                assert command is not command_line, line
                command.make_context(command.name, rest, **command_line.context_settings).close()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_in_prose_exist_and_have_those_flags(page):
    for mention in re.findall(r"`kvist ([a-z][^`]*)`", FENCED.sub("", text_of(page))):
        command, rest = command_named(mention.replace("[", "").replace("]", "").split())
        assert command is not command_line, mention
        assert set(FLAG.findall(" ".join(rest))) <= {*flags_of(command), "--help"}, mention


def test_every_field_of_every_entry_is_listed():
    text = text_of(ROOT / "docs" / "stored-format.md")
    rows = re.findall(r"^\| `([A-Z][a-z]\w+)` \|.*\| (`.*`) \|$", text, re.MULTILINE)
    assert {kind: set(re.findall(r"\w+", fields)) for kind, fields in rows} == {
        kind.__name__: {*kind.__struct_fields__} - {*kvist.Entry.__struct_fields__}
        for kind in get_args(AnyEntry)
    }


def test_every_module_of_scripts_is_listed():
    section = text_of(ROOT / "docs" / "scripts.md").partition("\n## Modules")[2].split("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", section)) == {name.partition(".")[0] for name in MODULES}
