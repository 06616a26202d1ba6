"""A stack's conversation, and the part of it that a model is sent.

`condensing` chooses that part. Requests are rebuilt from the log, so the wording of the notices and
marks in this file must never change.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias, overload

import msgspec

from kvist.core.entries import Summary
from kvist.core.file_weights import around, first_files, weight_of_text, without_files
from kvist.core.messages import Message, Record, ToolSpec
from kvist.values import Json, as_text

if TYPE_CHECKING:
    from kvist.core.lazy import LazyDict, LazyList, LazySet

# Few enough for code and for most languages. A model that still refuses is sent less.
_CHARACTERS_PER_TOKEN = 3
_MESSAGE_OVERHEAD = 16
SHORTEST_EXCERPT = 150
_BESIDE_AN_ANSWER = 400  # the call that a summary quotes it with
GAP_WEIGHT = 24  # of the mark that may follow a message in a summary
_LEFT_OUT = Message("user", "[The start of this conversation is left out.]")
_GAP = Message("user", "[The messages that came next are left out, up to here.]")

# What the person said inside a message that is not theirs: each deed, and its words.
Words: TypeAlias = tuple[tuple[str, str], ...]


class Setup(Record, frozen=True):
    """An agent's config as a model call uses it. An agent that is a function has no `model`."""

    instructions: str = ""
    model: str = ""
    tools: tuple[ToolSpec, ...] = ()
    output: dict[str, Json] = msgspec.field(default_factory=dict)
    window: int = 0
    fallbacks: int = 0

    def room(self) -> int | None:
        """The characters left for messages, once the reply and the fixed part have theirs."""
        if not self.window:
            return None
        fixed = len(self.instructions) + len(msgspec.json.encode(self.tools))
        return max(self.window * 7 // 8 * _CHARACTERS_PER_TOKEN - fixed, 1)

    def has_model_of(self, other: "Setup") -> bool:
        return (self.model, self.window) == (other.model, other.window)

    def unused_name(self, name: str) -> str:
        """For a tool of Kvist's own. One of the agent's keeps its name."""
        while any(tool.name == name for tool in self.tools):
            name += "_"
        return name


@dataclass(slots=True)
class Conversation:
    """All of a stack's messages. `pinned` is the current request.

    `said` has the numbers of the messages with the person's words, and `said_weight` what it takes
    to keep them all. Those are the user's messages, unless `words` has another account of one.
    `relayed` has the texts in the inbox that came from other agents.

    A request is the `head`, and the messages from number `skip` on. Of those, `cut` has the ones
    that are shortened. `weight` is its size. Releases that wrote no `summary` trimmed by `skip`,
    `clip` and `notice` alone.
    """

    messages: "list[Message] | LazyList[Message]" = field(default_factory=list)
    call_ids: "set[str] | LazySet[str]" = field(default_factory=set)
    pinned: int = 0
    said: list[int] = field(default_factory=list)
    said_weight: int = 0
    words: "dict[int, Words] | LazyDict[int, Words]" = field(default_factory=dict)
    relayed: frozenset[str] = frozenset()
    summary: Summary | None = None
    head: Sequence[Message] = ()
    cut: dict[int, Message] = field(default_factory=dict)
    skip: int = 0
    clip: int = 0
    notice: bool = False
    weight: int = 0

    def add(self, message: Message, words: Words | None = None) -> None:
        number = len(self.messages)
        self.messages.append(message)
        self.weight += weigh(message, self.clip)
        if words is not None:
            self.words[number] = words
        if words or (words is None and message.role == "user"):
            self.said.append(number)
            self.said_weight += self.weight_of_said(number)

    def add_results(self, outcomes: Sequence[tuple[Json, str | None]], said: list[Words]) -> None:
        """A value or an error for each call of the last message, and what the person `said` to it.

        An answer may have gone only to a tool or a script, and the model must then not see it.
        """
        for use, (value, error), words in zip(self.messages[-1].calls, outcomes, said, strict=True):
            text = as_text(value) if error is None else error
            shown = words and tuple(pair for pair in words if pair[1] in text)
            self.add(Message("tool", text, (), use.id, use.name, error is not None), shown or None)

    def add_inbox(self, inbox: list[str]) -> None:
        for text in inbox:
            self.add(Message("user", text), () if text in self.relayed else None)
        self.relayed = frozenset()

    def add_request(self, text: str) -> None:
        was_kept_apart, self.pinned = self.pinned < self.skip, len(self.messages)
        self.add(Message("user", text))
        if was_kept_apart and not self.summary:
            self._weigh_anew()

    def replace_request(self, text: str) -> None:
        self.said_weight -= self.weight_of_said(self.pinned)
        self.messages = self.messages.copy()  # earlier requests still look at the old list
        self.messages[self.pinned] = Message("user", text)
        self.said_weight += self.weight_of_said(self.pinned)
        if summary := self.summary:
            clips = tuple(clip for clip in summary.clips if clip[0] != self.pinned)
            self.condense(msgspec.structs.replace(summary, clips=clips))
        else:
            self._weigh_anew()

    def weight_of_said(self, number: int) -> int:
        if words := self.words.get(number):
            return sum(weight_of_text(text) + _BESIDE_AN_ANSWER for _, text in words)
        return weigh(self.messages[number]) + GAP_WEIGHT

    def condense(self, summary: Summary) -> None:
        messages, head = self.messages, []
        self.cut = {at: shortened(messages[at], at, length) for at, length in summary.clips}
        for is_text, lines in groupby(summary.lines, lambda line: bool(line.text)):
            if is_text:
                head.append(Message("user", "\n".join(line.text for line in lines)))
            else:
                head += (self.cut.get(line.of) or messages[line.of] for line in lines)
        self.summary, self.head = summary, head
        self.skip, self.clip, self.notice = summary.skip, 0, False
        self._weigh_anew()

    def trim(self, skip: int, clip: int, notice: bool) -> None:
        if not self.summary and (skip, clip, notice) != (self.skip, self.clip, self.notice):
            self.skip, self.clip, self.notice = skip, clip, notice
            self._weigh_anew()

    def view(self) -> "View":
        head = self.head
        if self.skip and not self.summary:
            head = _stand_ins(self.messages, self.pinned, self.skip, self.notice)
        return View(self.messages, head, self.skip, self.clip, self.cut)

    def opener(self, setup: Setup) -> ToolSpec | None:
        """The tool that reads what is left out. A model that is given no tools may take none."""
        if not (self.summary and setup.tools):
            return None
        tool = self.summary.opener
        return msgspec.structs.replace(tool, name=setup.unused_name(tool.name))

    def copied(self) -> "Conversation":
        twin = copy(self)
        twin.messages, twin.call_ids = self.messages.copy(), self.call_ids.copy()
        twin.said, twin.words = self.said.copy(), self.words.copy()
        return twin

    def _weigh_anew(self) -> None:
        self.weight = sum(map(weigh, self.view()))


class View(Sequence[Message]):
    """The messages of one request. It copies nothing, so a long conversation costs no more."""

    __slots__ = ("_clip", "_cut", "_head", "_indices", "_messages")

    def __init__(
        self,
        messages: Sequence[Message],
        head: Sequence[Message],
        skip: int,
        clip: int,
        cut: dict[int, Message],
    ) -> None:
        self._messages, self._head, self._clip, self._cut = messages, head, clip, cut
        self._indices = range(skip - len(head), len(messages))

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, position: int) -> Message: ...
    @overload
    def __getitem__(self, position: slice) -> list[Message]: ...
    def __getitem__(self, position: int | slice) -> Message | list[Message]:
        if isinstance(position, slice):
            return [self._at(index) for index in self._indices[position]]
        return self._at(self._indices[position])

    def __iter__(self) -> Iterator[Message]:
        if self._clip or self._cut or self._head or self._indices.start:
            return map(self._at, self._indices)
        return iter(self._messages[: len(self)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[type, tuple[list[Message]]]:
        """A copy or a pickle has only these messages, and none of the conversation behind them."""
        return list, (list(self),)

    def _at(self, index: int) -> Message:
        if (position := index - self._indices.start) < len(self._head):
            return self._head[position]
        message = self._cut.get(index) or self._messages[index]
        if message.role == "tool" and 0 < self._clip < len(message.text):
            return msgspec.structs.replace(message, text=_excerpt(message.text, self._clip))
        return message


def _stand_ins(messages: Sequence[Message], pinned: int, skip: int, notice: bool) -> list[Message]:
    """What took the place of trimmed messages: the request, and a notice for each gap."""
    if pinned < skip:
        before = [_LEFT_OUT] if notice and pinned else []
        after = [_GAP] if notice and pinned + 1 < skip else []
        return [*before, messages[pinned], *after]
    # Even without `notice`, since providers want a person to speak first.
    return [_LEFT_OUT] if skip and (notice or messages[skip].role != "user") else []


def _excerpt(text: str, length: int) -> str:
    """The start and the end of `text`, in exactly `length` characters with the mark between."""
    mark = f"\n[... excerpt: the middle of {len(text)} characters is left out ...]\n"
    tail = (length - len(mark)) // 4
    return text[: length - len(mark) - tail] + mark + text[len(text) - tail :]


def excerpt_of(text: str, number: int, length: int) -> str:
    """What of message `number` fits in `length`, or a bare reference if that is too little.

    Its files count too. They give way to its words, unless those take over half.
    """
    if weight_of_text(text) <= length:
        return text
    words = f"{without_files(text)}\n[Files of #{number} are left out.]"
    files = first_files(text, length - min(len(words), length // 2))
    length -= weight_of_text(files)
    if len(words) <= length:
        return words + files
    if length < SHORTEST_EXCERPT:
        return f"[#{number}: {len(text)} characters left out]"
    mark = "\n[... excerpt of #{}: characters {} to {} are left out ...]\n"
    kept = length - len(mark.format(number, len(text), len(text)))
    start, end = around(text, kept - kept // 4)[0], around(text, len(text) - kept // 4)[1]
    return without_files(text[:start] + mark.format(number, start, end) + text[end:]) + files


def shortened(message: Message, number: int, length: int) -> Message:
    return msgspec.structs.replace(message, text=excerpt_of(message.text, number, length))


def weigh(message: Message, clip: int = 0) -> int:
    length = weight_of_text(message.text)
    if clip and message.role == "tool":
        length = min(length, clip)
    if message.calls:
        length += len(msgspec.json.encode(message.calls))
    return length + _MESSAGE_OVERHEAD
