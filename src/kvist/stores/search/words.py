"""The text of an entry, and its words.

Text is split here, and a database only looks words up, so all stores find the same.

A compound such as `A-1042` is there twice: as its words, which a phrase finds, and with `JOINT`
between them. A search for the compound looks for that, and so passes over "a 1042 euro refund".
The number of `ORD1042` is there by itself too, since people leave the letters out.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from kvist.core.entries import Config, Entry, Recall, decode
from kvist.stores.artifacts.full_text import GAP, plain, words_in_order

MOST_CHARACTERS = 1_000_000  # of one entry

JOINT = "§"

# Only after letters that start the word and up to its end, which leaves hashes out.
_NUMBER_AFTER_LETTERS = re.compile(r"[^\W\d]+(\d{3,})")

_GAPS = re.compile(f"{GAP}+")
_JSON_START = re.compile(r"\s*[\[{]")
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/nrt]')
_BREAK = " ¶ "  # a word that no query has, so that no phrase runs from one value into the next
# Of entries and the records in them. The other fields are the engine's bookkeeping.
_SEARCHED = frozenset({
    "source", "program", "code", "branches", "job", "jobs", "prompt", "parameters", "instructions",
    "agent", "task", "tool", "name", "namespace", "calls", "arguments", "then", "changes",
    "text", "choices", "answer", "value", "values", "items", "note", "error", "reason", "detail",
    "by", "labels", "warning", "partial", "asked", "refusal", "messages", "head", "reads",
})  # fmt: skip


def entry_in(body: bytes) -> Entry | None:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return decode(body)
    return None


def texts_of(entry: Entry | None) -> Iterator[str]:
    """An entry's values as text, up to `MOST_CHARACTERS` together."""
    if isinstance(entry, Config | Recall):  # the app's own text, which all its sessions repeat
        return
    room = MOST_CHARACTERS
    for text in _texts(entry):
        yield text[:room]
        if (room := room - len(text)) <= 0:
            return


def words_of(body: bytes) -> str:
    """What to index for a stored entry: its words in order, with spaces between them."""
    values = map(words_in, texts_of(entry_in(body)))
    return _BREAK.join(filter(None, values))[: 4 * MOST_CHARACTERS]  # a ligature can unfold to 18


def words_in(text: str) -> str:
    """What to index for one value."""
    text = plain(text)
    chunks = dict.fromkeys(chunk for chunk in text.split() if not chunk.isalnum())
    compounds = [words for words in map(compound_words, chunks) if JOINT in words]
    words = words_in_order(text)
    codes = map(_NUMBER_AFTER_LETTERS.fullmatch, dict.fromkeys(words))
    numbers = [code[1] for code in codes if code]
    return _BREAK.join([*map(" ".join, [words, *compounds]), *numbers])


def compound_words(text: str) -> list[str]:
    """The words of a `plain` text, with `JOINT` wherever punctuation parts them."""
    parts = filter(None, _GAPS.split(text))
    return [word for part in parts for word in (JOINT, *words_in_order(part))][1:]


def _readable(text: str) -> str:
    """A tool may return JSON as text, where an escape hides a letter or joins two words."""
    if "\\" in text and _JSON_START.match(text):
        with suppress(msgspec.DecodeError, RecursionError):
            msgspec.json.decode(text)  # in other text, a backslash is no escape
            return _JSON_ESCAPES.sub(lambda found: msgspec.json.decode(f'"{found[0]}"'), text)
    return text


def _texts(value: object, label: str = "") -> Iterator[str]:
    if isinstance(value, str | int | float):
        text = _readable(value) if isinstance(value, str) else msgspec.json.encode(value).decode()
        yield label + text
        return
    if label:
        yield label
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _texts(part, f"{key}: ")
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, msgspec.Struct):
        for field in value.__struct_fields__:
            if field in _SEARCHED and (part := getattr(value, field)) != "":
                yield from _texts(part)
