"""The little that Kvist needs from a GGUF file's header.

`gguf.GGUFReader` takes seconds over a vocabulary, which every start would pay.
"""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from kvist.errors import OracleError

_NUMBER_FORMATS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_UINT32, _STRING, _ARRAY, _UINT64 = 4, 8, 9, 10
_CONTROL_TOKEN, _ADDED_TOKEN = 3, 4
_MAX_LENGTH = 1 << 26  # of a string or an array; the largest vocabularies are near 1 << 18


@dataclass(frozen=True)
class Header:
    context_length: int
    control_tokens: list[str]
    template_has_tools: bool = False


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise OracleError(f"{path} is not a GGUF file")
            _version, _tensors, count = struct.unpack("<IQQ", stream.read(20))
            fields = {}
            for _ in range(count):
                key = _read(stream, _STRING)
                fields[key] = _read(stream, _read(stream, _UINT32))
        tokens = zip(
            fields["tokenizer.ggml.tokens"],
            fields.get("tokenizer.ggml.token_type", []),
            strict=False,
        )
        template = fields.get("tokenizer.chat_template.tool_use") or fields.get(
            "tokenizer.chat_template", ""
        )
        return Header(
            fields[f"{fields['general.architecture']}.context_length"],
            [text for text, kind in tokens if _is_markup(text, kind, template)],
            _has_tools(template),
        )
    except OSError as error:
        raise OracleError(f"cannot read {path}: {error.strerror}") from error
    except (struct.error, KeyError, TypeError, ValueError, RecursionError) as error:
        raise OracleError(f"{path} is damaged, or is not a language model") from error


def _is_markup(token: str, kind: int, template: str) -> bool:
    """Some tags, such as Qwen's `<think>`, are ordinary added tokens that the template writes."""
    is_tag = kind == _ADDED_TOKEN and token.startswith(("<", "[")) and token in template
    return is_tag or kind == _CONTROL_TOKEN


def _has_tools(template: str) -> bool:
    """Whether its code reads both the tools and past calls. What it ignores is dropped silently."""
    code = " ".join(re.findall(r"\{%.*?%\}|\{\{.*?\}\}", template, re.DOTALL))
    return {"tools", "tool_calls"} <= set(re.findall(r"\w+", code))


def _read(stream: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return stream.read(_length(stream)).decode(errors="replace")
    if kind == _ARRAY:
        item_kind = _read(stream, _UINT32)
        return [_read(stream, item_kind) for _ in range(_length(stream))]
    layout = "<" + _NUMBER_FORMATS[kind]
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))[0]


def _length(stream: BinaryIO) -> int:
    length: int = _read(stream, _UINT64)
    if length > _MAX_LENGTH:
        raise ValueError(length)
    return length
