"""What a request's wording tells of the shape of its program. The patterns are English."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kvist.compiler.wording import unquoted


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})(?!\w)", re.IGNORECASE | re.VERBOSE)


_CONSENT = _any_of(r"""
    (?:if|once|when|after|unless)\ I(?:\ have|'ve)?
        \ (?:say\ (?:yes|so|ok\w*)|agree|approve|confirm|accept|ok\w*|like\ (?:it|them))d?
    | (?:check(?:ing)?|make\ sure)\ (?:it\ )?with\ me(?![ ](?:wh(?:at|ich|o|ere|en)|how)\b)
    | run\ (?:it|that)\ (?:by|past)\ me
    | (?:my|ask\ (?:me\ )?for)\ (?:ok|okay|approval|confirmation|permission|go-ahead)
        (?![ ](?:number|code|email))
    | confirm\ (?:first|before|with\ me) | me\ (?:to\ )?confirm
    | ask\ (?:me\ )?(?:first(?![ ]\w)|before)
    | (?:make\ sure|if|whether)\ I(?:'m|\ am)?\ (?:sure|certain|(?:really\ )?mean\ it)""")
_WAIVED = _any_of(r"(?:no\ need\ to|do(?:n'?t|\ not)|without|never)\ (?:ask|check|confirm)[^.,;]*")
_SURELY_ASKING = _any_of(r"ask\ me | ^ask(?:ing)?\ (?:for|wh\w+|if|how|my|the\ user)")
_ASKING = _any_of(r"""
    (?<!is\ )(?<!are\ )(?<!was\ )ask(?:ing)?
    | prompt\ (?:me|for) | quiz\ me | (?:from|off|check\ with)\ me | I\ have\ in\ mind
    | (?:let|have)\ me\ (?:pick|choose|select|type|enter|decide|name|give|say|tell|guess)
    | I(?:'ll|\ will)?\ (?:type|enter|pick|choose|give\ you|tell\ you|paste|dictate)
    | (?:until|till?|if|when|once)\ I | the\ user
    | find\ out\ (?:wh|how)\w*(?:\ \w+){0,3}\ I""")
_ASKING_ANOTHER = r"\bask(?:ing)? (?:the |my |our )?(?:{})\b"
_CONDITION = _any_of(r"""
    (?<!ask\ )(?<!me\ )(?<!see\ )(?<!check\ )(?<!know\ )(?<!out\ )if
    | unless | otherwise | else | in\ case""")
_UNTIL = _any_of(r"""
    (?:until|till?)(?!\ (?:\d|noon|to|next|\w+day)) | over\ and\ over
    | (?<![^\W\d]{2}s\ )(?<!they\ )keep\ \w+ing  # an order, and not "the doors keep sticking"
    """)
_EACH = _any_of(r"each|every(?:one|body|thing)?|all\ of\ them")
_SHOWING = _any_of(r"show\w*|display|print|see|view|list\ (?:the|my|them|all)|(?:tell|give)\ me")
_COMPUTING = _any_of(r"""
    add\ (?:\w+\ )?up | sums?(?!\ (?:\w+\ )?up) | totals? | average | median
    | sort(?:ed)? | [\w-]+\.(?:csv|tsv|json)
    | (?:count|how\ many)\ (?:the\ )?(?:words|lines|rows)""")
_REFERRING_BACK = _any_of(
    r"(?:the\ )?same | again | instead | as\ before | ^(?:and|now|also|what\ about)"
)
_QUESTION = re.compile(
    r"(?:wh(?:at|o|ich|y|en|ere)|how|is|are|do|does|did|any\w*)\b[^.,;:!?\n]*\??"
    r"|I(?:'m| am| was)? (?:wonder(?:ing)?|curious) (?:wh|how)[^.;:!?\n]*[.?]?",
    re.IGNORECASE,
)


class Cues(NamedTuple):
    asks: bool  # the person is likely to have something to answer
    surely_asks: bool
    needs_consent: bool
    has_condition: bool
    repeats: bool
    goes_through: bool
    shows: bool
    computes: bool
    refers_back: bool  # to the request before it
    is_question: bool  # and nothing more, so it wants nothing changed


def cues_in(request: str, agents: Iterable[str] = ()) -> Cues:
    text = unquoted(request).replace("’", "'")
    text = _WAIVED.sub("", text)
    if names := "|".join(map(re.escape, agents)):
        text = re.sub(_ASKING_ANOTHER.format(names), "", text, flags=re.IGNORECASE)
    needs_consent, repeats = bool(_CONSENT.search(text)), bool(_UNTIL.search(text))
    return Cues(
        asks=needs_consent or bool(_ASKING.search(text)),
        surely_asks=bool(_SURELY_ASKING.search(text)),
        needs_consent=needs_consent,
        has_condition=bool(_CONDITION.search(text)) or (needs_consent and not repeats),
        repeats=repeats,
        goes_through=bool(_EACH.search(text)),
        shows=bool(_SHOWING.search(text)),
        computes=bool(_COMPUTING.search(text)),
        refers_back=bool(_REFERRING_BACK.search(text)),
        is_question=bool(_QUESTION.fullmatch(text)) and not re.search(r" (?:and|then) ", text),
    )
