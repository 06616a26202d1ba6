"""Decides when a conversation must be condensed to fit its model, and what the `Summary` keeps.

Nothing changes until a request would not fit. Then it shrinks to about half the room, so the next
requests only add to it, and a provider's cache holds. The room is given out in this order:

1. All that the person said. Only if that alone does not fit is any of it cut.
2. The latest round, which the model has yet to read. Its longest results are cut if they must be.
3. The agent's own text from older rounds, and then a line for each older call (`digest`).
4. Some recent rounds, whole.

Where a list is too long, its middle goes: the start has the plan, and the end the state of the
work. A summary is made from the last one and the messages since, so its cost does not grow with the
log. Sizes are in characters, as `context.weigh` counts them.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from typing import TypeVar

import msgspec

from kvist.core import digest
from kvist.core.context import (
    GAP_WEIGHT,
    SHORTEST_EXCERPT,
    Conversation,
    Setup,
    shortened,
    weigh,
)
from kvist.core.entries import Summary, SummaryLine
from kvist.core.file_weights import weight_of_files, weight_of_text
from kvist.core.messages import Message
from kvist.core.reopening import OPENER
from kvist.core.state import AgentStack

T = TypeVar("T")

_OPENER_WEIGHT = len(msgspec.json.encode(OPENER))
_SMALLEST_PAGE, _LARGEST_PAGE = 200, 24_000
_SHORTEST_QUOTE = 400
_SMALL_ROOM = 1500  # the whole notice would take too much of it
_SMALL_ROUND = 1000  # a line for each of its calls would be no shorter
_FEW_RESULTS = 3
_BESIDE_A_REQUEST = 400


def next_summary(stack: AgentStack, setup: Setup) -> Summary | None:
    """The summary that must come before the next model call, if one must and would help."""
    talk, is_new_setup = stack.conversation, setup is not stack.setup
    known = setup.room() if is_new_setup else stack.room
    refused = stack.refused if stack.refused and setup.has_model_of(stack.setup) else 0
    unread = sum(weigh(Message("user", text)) for text in stack.inbox) if stack.inbox else 0
    is_trimmed = not talk.summary and bool(talk.skip or talk.clip)  # by an earlier release
    is_whole = not (talk.skip or talk.cut or talk.clip)
    if is_whole and not refused and (known is None or talk.weight + unread <= known):
        return None

    room = _room(stack, setup, known, refused, unread) if setup.model else None
    if room is None:
        # An unknown window is most likely no larger than the last, so only need undoes a summary.
        was_too_short = _was_refused(stack) or not talk.summary or talk.summary.lost
        everything = Summary(stack=stack.id, opener=OPENER, page=_LARGEST_PAGE)
        return everything if (was_too_short or not setup.model) and not is_whole else None
    has_grown = is_new_setup and talk.summary and 0 < talk.summary.room * 2 < room and not is_whole
    if talk.weight + unread <= room and not (is_trimmed or has_grown):
        return None
    if stack.inbox:
        talk = talk.copied()
        talk.add_inbox(stack.inbox)
    summary = _Condenser(talk, setup, room, bool(stack.taint)).summary(stack.id)
    (after := copy(talk)).condense(summary)
    return summary if is_trimmed or has_grown or after.weight < talk.weight else None


def needed_messages(talk: Conversation) -> set[int]:
    """The older messages that the next summary is likely to look at. A snapshot keeps those."""
    room, messages = talk.summary.room if talk.summary else 0, talk.messages
    lines = talk.summary.lines if talk.summary else ()
    needed = {talk.pinned, *(line.of for line in lines if line.of >= 0)}

    def cost(number: int) -> int:
        needed.add(number)
        return min(weigh(messages[number]), _SHORTEST_QUOTE)

    _ends(talk.said, cost, room)
    left = room // 4
    for number in reversed(range(talk.skip)):
        needed.add(number)
        if (left := left - weigh(messages[number]) * (messages[number].role != "user")) < 0:
            break
    for number in list(needed):  # a result is told with its call
        while messages[number].role == "tool" and (number := number - 1) not in needed:
            needed.add(number)
    return needed


def _room(
    stack: AgentStack, setup: Setup, known: int | None, refused: int, unread: int
) -> int | None:
    """What the window leaves, or half of what the model has refused, whichever is less.

    Both are guesses on the safe side, so both give way before the person's words do.
    """
    talk = stack.conversation
    if known is not None:
        request = talk.weight_of_said(talk.pinned)
        may_fit = request <= known + setup.window * 7 // 8  # at one more character to a token
        stretched = (request + _BESIDE_A_REQUEST) * 9 // 8 if may_fit else 0
        known = max(known - _OPENER_WEIGHT * bool(setup.tools), known // 2, stretched)
    if not refused:
        return known
    room, said = refused // 2, talk.said_weight + unread
    is_last_try = _was_refused(stack) and stack.fallback >= setup.fallbacks
    is_hopeless = is_last_try and talk.weight >= refused and said > refused * 2 // 3
    if not (is_hopeless or (talk.summary and talk.summary.lost)):
        room = max(room, said + max(room, said) // 4)
    return room if known is None else min(room, known)


def _was_refused(stack: AgentStack) -> bool:
    return stack.failure is not None and stack.failure.cause == "overflow"


class _Condenser:
    """Makes one summary. `_lines` and `_clips` are by the number of their message."""

    def __init__(self, talk: Conversation, setup: Setup, room: int, is_tainted: bool) -> None:
        self._talk, self._messages, self._setup, self._room = talk, talk.messages, setup, room
        self._digest = digest.Digest(talk, is_tainted)
        self._lines: dict[int, SummaryLine] = {}
        self._clips: dict[int, int] = {}
        self._lost = 0

    def summary(self, stack: str) -> Summary:
        room = self._room - len(self._notice().text) - 2 * GAP_WEIGHT
        free = max(room - self._keep_said(room), 0)
        skip, latest = self._keep_latest(free)
        skip, recent = self._keep_recent(skip, free // 4 - latest)
        self._keep_older(skip, min(free - latest - recent, free // (4 if latest else 2)))
        return Summary(
            stack=stack,
            skip=skip,
            lines=self._head(skip),
            clips=tuple(sorted(self._clips.items())),
            lost=self._lost,
            room=self._room,
            opener=OPENER,
            page=min(max(free // 4, _SMALLEST_PAGE), _LARGEST_PAGE),
        )

    def _keep_said(self, room: int) -> int:
        """If it is too much, the longest messages are cut, and then those in the middle go.

        They are left only half the room, or every new message would need a new summary.
        """
        talk, most = self._talk, room - room // 10
        if talk.said_weight <= most:
            return sum(self._keep(number, None) for number in talk.said)
        request = talk.weight_of_said(talk.pinned)
        spent = self._keep(
            talk.pinned, None if request <= most else max(room // 2, _SHORTEST_QUOTE)
        )
        budget = max(room // 2 - spent, (most - spent) // 4)

        def cost(number: int, length: int) -> int:
            return 0 if number == talk.pinned else self._said(number, length)[1]

        chosen = _ends(talk.said, lambda number: cost(number, _SHORTEST_QUOTE), budget)
        length = _longest(lambda n: sum(cost(one, n) for one in chosen), _SHORTEST_QUOTE, budget)
        left = budget - sum(cost(number, length) for number in chosen)
        for number in reversed([number for number in chosen if number != talk.pinned]):
            # A file is kept whole or not at all, so one length for all leaves room for the latest.
            more = cost(number, self._room) - cost(number, length)
            is_whole = more <= left and any(map(weight_of_files, self._texts_said(number)))
            left -= more * is_whole
            spent += self._keep(number, self._room if is_whole else length)
        self._lost += len(talk.said) - len(self._lines)
        return spent

    def _keep(self, number: int, length: int | None) -> int:
        words = self._talk.words.get(number)
        whole = max(map(weight_of_text, self._texts_said(number)))
        length = whole if length is None else length
        self._lines[number], weight = self._said(number, length)
        if length < whole:
            self._lost += 1
            self._clips |= {} if words else {number: length}
        return weight

    def _texts_said(self, number: int) -> list[str]:
        words = self._talk.words.get(number)
        return [text for _, text in words] if words else [self._messages[number].text]

    def _said(self, number: int, length: int) -> tuple[SummaryLine, int]:
        if number in self._talk.words:
            line = self._digest.words(number, length)
            return line, _weight_of(line)
        return SummaryLine(number), self._weight(number, length) + GAP_WEIGHT

    def _keep_latest(self, free: int) -> tuple[int, int]:
        """The last reply and all after it. Gives where that starts, and what it takes."""
        end = start = len(self._messages)
        while start > self._talk.skip and self._messages[start - 1].role != "assistant":
            start -= 1
        start -= start > 0 and self._messages[start - 1].role == "assistant"
        numbers = [number for number in range(start, end) if not self._is_kept(number)]
        long = [number for number in numbers if self._messages[number].role != "assistant"]
        fixed = sum(weigh(self._messages[number]) for number in {*numbers} - {*long})

        def weight(length: int) -> int:
            return fixed + sum(self._weight(number, length) for number in long)

        if (whole := weight(self._room)) <= free * 3 // 4:
            return start, whole
        is_answered = start + 1 < end and self._messages[start + 1].role == "user"
        if weight(0) > max(free * 3 // 4, 0 if is_answered else _SMALL_ROUND):
            return self._keep_recent(end, 0)
        length = _longest(weight, SHORTEST_EXCERPT * (len(long) <= _FEW_RESULTS), free // 2)
        for number in long:
            if self._weight(number, length) < weigh(self._messages[number]):
                self._clips[number] = length
        return start, weight(length)

    def _keep_recent(self, skip: int, budget: int) -> tuple[int, int]:
        weight = spent = 0
        for number in reversed(range(skip)):
            weight += 0 if self._is_kept(number) else weigh(self._messages[number])
            if weight > max(budget, 0):
                break
            if self._messages[number].role != "tool":  # a call and its results go together
                skip, spent = number, weight
        return skip, spent

    def _keep_older(self, skip: int, budget: int) -> None:
        old = self._talk.summary
        carried = (
            [line.of for line in old.lines if 0 <= line.of < min(old.skip, skip)] if old else []
        )
        notes, calls = [], []
        for number in (*carried, *range(old.skip if old else 0, skip)):
            message = self._messages[number]
            if number in self._lines or self._talk.words.get(number):
                continue
            if message.role == "tool":
                calls.append(self._digest.call(number, max(budget // 40, _SHORTEST_QUOTE // 2)))
            elif message.text and (message.role == "assistant" or number in self._talk.words):
                notes.append(self._digest.note(number, max(budget // 3, _SHORTEST_QUOTE)))
        notes = _ends(notes, _weight_of, budget - min(sum(map(_weight_of, calls)), budget // 4))
        calls = _ends(calls, _weight_of, budget - sum(map(_weight_of, notes)))
        self._lines |= {line.of: line for line in (*notes, *calls)}

    def _head(self, skip: int) -> tuple[SummaryLine, ...]:
        """An answer stays here if its result is cut, since the excerpt may lack it."""
        lines: list[SummaryLine] = []
        for number, line in sorted(self._lines.items()):
            if number < skip or (line.text and number in self._clips):
                if lines and not (line.text or lines[-1].text) and lines[-1].of + 1 < number:
                    lines.append(digest.GAP)  # or the earlier request would look unanswered
                lines.append(line)
        return (*lines, self._notice()) if skip else tuple(lines)

    def _notice(self) -> SummaryLine:
        if self._room < _SMALL_ROOM:
            return digest.BRIEF_NOTICE
        opener = self._setup.tools and self._setup.unused_name(OPENER.name)
        return digest.notice(self._lost, opener or "")

    def _is_kept(self, number: int) -> bool:
        """Whether it is a message of the person's, which has been given its room."""
        return number in self._lines and not self._lines[number].text

    def _weight(self, number: int, length: int) -> int:
        message = self._messages[number]
        if weight_of_text(message.text) <= length:
            return weigh(message)
        return min(weigh(message), weigh(shortened(message, number, length)))


def _weight_of(line: SummaryLine) -> int:
    return weight_of_text(line.text) + GAP_WEIGHT


def _ends(items: Sequence[T], cost: Callable[[T], int], budget: int) -> list[T]:
    """The first items, for at most half of the budget, and the last ones for the rest."""
    first, last, left = 0, len(items), budget
    while first < last and left - (price := cost(items[first])) >= budget // 2:
        first, left = first + 1, left - price
    while first < last and (price := cost(items[last - 1])) <= left:
        last, left = last - 1, left - price
    return [*items[:first], *items[last:]]


def _longest(weight: Callable[[int], int], least: int, budget: int) -> int:
    """The greatest length whose weight is within the budget, but at least `least`."""
    return least + bisect_right(range(least + 1, budget + 1), budget, key=weight)
