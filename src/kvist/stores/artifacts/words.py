"""Text cut into words for the index, in the same way for an artifact and for a query."""

import re
import unicodedata
from collections.abc import Iterator

MAX_QUERY_CHARACTERS = 10_000

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: a space does not mark where their words end.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U000323af"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` lacks their vowel signs
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_INDIC}]){{1,100}}|[{_EMOJI}]")
_OPTIONAL = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u200c\u200d]")  # accents
_PLAIN = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "ı": "i"})
_HUMPED = re.compile(r"\b\w*?[a-z][A-Z]\w*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")

_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about am an and any are as at be been but by can could d did do does for from had has
        have he her his how i if in into is it its ll m me my no not of on or our re s she should
        so t than that the their them then there these they this those to us ve was we were what
        when where which who whom why will with would you your""",
    )
)


def of_artifact(text: str) -> list[str]:
    """Every word, and also the parts of a `camelCase` name and each character of Chinese."""
    parts = " ".join(_HUMP.sub(" ", name) for name in _HUMPED.findall(text))
    return list(_words(f"{text} {parts}", characters=True))


def of_query(text: str) -> list[str]:
    """Each word once. English filler counts only in a query that has nothing else."""
    words = list(dict.fromkeys(_words(text[:MAX_QUERY_CHARACTERS], characters=False)))
    return [word for word in words if word not in _FILLER] or words


def _words(text: str, *, characters: bool) -> Iterator[str]:
    # Piece by piece, as normalising a run of accents takes the square of its length.
    plain = "".join(_plain(text[at : at + 1000]) for at in range(0, len(text), 1000))
    for found in _WORD.finditer(plain):
        if run := found[1]:
            yield from (run[at : at + 2] for at in range(len(run) - 1))
            if characters or len(run) == 1:
                yield from run
        else:
            yield found[0]


def _plain(text: str) -> str:
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare.translate(_PLAIN))
