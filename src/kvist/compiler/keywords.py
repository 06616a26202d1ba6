"""Keyword matching on English text: what a request asks for, and what a tool's name says it does.

No model is involved. The first half finds words, names and verbs. The second half, `intent_of`,
guesses whether the program will need a question, a test or a loop.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|“([^“”\n]+)”|'([^'\n]+)'|‘([^‘’\n]+)’)(?!\w)""")
_ADDRESS = re.compile(r"https?://\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_FILE = re.compile(
    r"(?<![\w-])[\w-]+\.(?:txt|md|rst|csv|tsv|json|ya?ml|toml|xml|html?|log|pdf|docx?|xlsx?|py)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=[\w,] )[^\W\d]{2,}\b")
_NUMBER = re.compile(r"(?<=[^\W\d] )[#$€£]?(\d+)(?![\w:%]|\) |[.,]\d| (?:per ?cent|[mb]illion))")
_STOP_WORDS = {"the", "and", "for", "about", "this", "that", "them", "into", "with", "each", "from"}
SPEAKING = re.compile(
    r"\b(?:say|print|echo|greet|welcome|thank|wish|count|repeat|hello|hi)\b", re.IGNORECASE
)
_ENGLISH = re.compile(
    r"\b(?:the|what|who|how|which|why|when|where|and|my|with|you|if|it|please|anything|this|that"
    r"|from|about|each|every|ask|tell|show)\b",
    re.IGNORECASE,
)
_MAYBE_ENGLISH = re.compile(r"\b(?:to|of|for|are|pls|up|now)\b", re.IGNORECASE)
# Words that could be in any request or description, whatever it is about.
_GENERAL = """a an any all some every it its they their there these those you your our can could
would should will may are was were been has have had does did not but also then than what who how
which why when where much many please pls want need like know tell show give given get find look
check make use using work out calculate compute determine retrieve fetch return returns provide
information details specific specified certain based default optional current value name now
whats wheres whos result results wanna gonna thing things stuff thanks just really okay"""
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|s)$")
_FIGURE = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?", re.IGNORECASE)
_NUMBER_WORD = re.compile(
    r"\b(?:zero|once|twice|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|dozen|half|double|couple"
    r"|(?:minute|hour|day|week|month|year)s?)\b",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"(?:^|(?<=[.!?] ))(?:wh(?:at|o|ich|y|en|ere)|how)\b[^?.\n]*\?", re.I)

# Actions that need a tool. Each row is a group of synonyms.
_ACTIONS = [
    r"send(?! me\b)|e-?mail|mail|message|notify|post|publish|forward|tweet|upload",
    r"delete|remove|erase|cancel|close|archive|uninstall",
    r"book|reserve|order|buy|purchase|schedule",
    r"pay|refund|transfer|charge",
    r"(?:turn|switch)(?: \w+){0,3} o(?:n|ff)|restart|reboot|shut|lock|unlock|dim|install|deploy",
    r"move|rename",
    r"play",
    r"phone|dial",
]
# A command is a first word with an object. The list below has the first words that are not verbs,
# and the verbs that an agent can carry out with no tool.
_COMMAND = re.compile(
    r"(?:please |pls |c\w+ you (?:please )?)?"
    r"((\w+) (?:(?:the|my|our|an?|some|this|that)|\w+'s)(?: [^\s?]+){1,5})",
    re.IGNORECASE,
)
_NOT_COMMANDS = """a an the my our your his her their this that these those some any each every
about after and as at before but by during for from if in of on once since so to
unless until when while with without what whats how why where who is are was were do does did has
have need want am got just hi hey only quick all analyse analyze answer ask brainstorm check
compare compose correct create critique define describe design draft edit evaluate explain find fix
generate get give help imagine improve interpret invent list make name outline plan polish prepare
proofread propose rate read recommend rephrase review rewrite say see shorten show simplify solve
suggest summarise summarize teach tell translate turn word write"""
_NUMBERED = r"(?:order|message|post|book|refund|purchase) #?(?:[a-z]+-?)?\d"  # a thing, and no verb
_CLAUSE_START = r"(?:^|[.,;:!?\n]|\b(?:and|then|please|pls|you)\b)[ \t]*"
_READING = ("get", "read", "fetch", "find", "search", "list", "look", "lookup", "now")
_FACTS = ("info", "details", "status", "history", "count", "list", "total", "lookup", "search")
_ALSO_NOUNS = ("book", "order", "email", "mail", "message", "phone", "purchase", "store", "refund")
_ACTION = re.compile(rf"\b(?:write|save|{'|'.join(_ACTIONS)})\b")
_CHANGING = re.compile(
    r"(?:add|append|assign|create|insert|make|mark|put|set|start|stop|store|submit|update)\b"
)
_OTHER_WORK = re.compile(rf"\b(?:load|write|save|{'|'.join([*_READING, *_ACTIONS])})\b")


def words(text: str) -> list[str]:
    """Words in lower case, also those of `snake_case` and `camelCase` names."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def singulars(text: str) -> set[str]:
    return {word.removesuffix("s") for word in words(text)}


def stems(text: str) -> set[str]:
    return {word[:4] for word in words(text) if len(word) > 2 and word not in _STOP_WORDS}


def topics(text: str) -> set[str]:
    """The stems that tell what a text is about."""
    general = _GENERAL.split()
    telling = (word for word in words(text) if word.isalpha() and word not in general)
    return stems(" ".join(_ENDING.sub("", word) for word in telling if word not in _STOP_WORDS))


def is_english(request: str) -> bool:
    return bool(_ENGLISH.search(request) or (request.isascii() and _MAYBE_ENGLISH.search(request)))


def gives_number(request: str, number: float) -> bool:
    """Whether `number` may come from the request: 0.05 from `5%`, 2000 from `2k`, any from `two`.

    0 and 1 often go without saying, and a span of time may be given in another unit.
    """

    def digits(figure: str) -> str:
        return figure.lower().partition("e")[0].replace(".", "").strip("0")

    figures = _FIGURE.findall(f"{request} {request.replace(',', '')}")
    is_written = number in (0, 1) or digits(str(abs(number))) in map(digits, figures)
    return is_written or bool(_NUMBER_WORD.search(request))


def unquoted(request: str) -> str:
    return _QUOTED.sub("it", request)


def mentions(text: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def files(request: str) -> list[str]:
    return _FILE.findall(_ADDRESS.sub("", request))


def addresses(request: str) -> list[str]:
    return _ADDRESS.findall(request)


def specifics(request: str) -> list[str]:
    """Quotations, numbers, and capitalised words inside a sentence."""
    names = [name for name in _NAME.findall(request) if name[0].isupper()]
    return [*quotations(request), *names, *_NUMBER.findall(request)]


def quotations(request: str) -> list[str]:
    return list(map("".join, _QUOTED.findall(request)))


def task_for(agent: str, request: str) -> str:
    """`sum it up`, from `... have the writer sum it up, and ...`; or nothing."""
    found = re.search(
        r"(?<!n't )(?<!not )\b(?:have|having|get|let|ask|tell|make) "
        rf"(?:the )?{re.escape(agent)} (?:to )?"
        r"(.+?)(?:[,;\n]|[.!?](?!\S)| and | then |$)",
        request,
        re.IGNORECASE,
    )
    return found[1] if found else ""


def actions(request: str) -> list[tuple[str, str]]:
    """Each clause that asks for an action which needs a tool, with the pattern of its verbs."""
    orders = _QUESTION.sub("", unquoted(request))
    return [
        (clause.strip(), verbs)
        for verbs in _ACTIONS
        for clause in re.findall(
            rf"{_CLAUSE_START}(?!{_NUMBERED})((?:{verbs})(?: (?!(?:and|or)\b)\S+){{1,6}})",
            orders,
            re.IGNORECASE,
        )
    ]


def command(request: str) -> str:
    """The start of the request, if it is a command whose verb seems to need a tool."""
    found = _COMMAND.match(request)
    return found[1] if found and found[2].lower() not in _NOT_COMMANDS.split() else ""


def is_sender(tool: str) -> bool:
    return bool(re.match(rf"(?:{_ACTIONS[0]})\b", " ".join(words(tool))))


def only_reads(tool: str) -> bool:
    """Whether a tool's name starts with a verb such as `get`, or is a noun like `order_status`."""
    parts = words(tool)
    is_noun = len(parts) == 2 and parts[1] in _FACTS and parts[0] in _ALSO_NOUNS
    return is_noun or any(word in _READING for word in parts[:1])


def has_effect(tool: str) -> bool:
    name = " ".join(words(tool))
    return not only_reads(tool) and bool(_CHANGING.match(name) or _ACTION.search(name))


def is_for_other_work(tool: str, verbs: str) -> bool:
    """Whether the first known verb in a tool's name is none of `verbs`."""
    if re.fullmatch(verbs, "delete") and words(tool)[:1] in (["add"], ["create"]):
        return True
    found = _OTHER_WORK.search(" ".join(words(tool)))
    return bool(found and not re.fullmatch(verbs, found[0]))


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
_PLAIN_QUESTION = re.compile(
    r"(?:wh(?:at|o|ich|y|en|ere)|how|is|are|do|does|did|any\w*)\b[^.,;:!?\n]*\??"
    r"|I(?:'m| am| was)? (?:wonder(?:ing)?|curious) (?:wh|how)[^.;:!?\n]*[.?]?",
    re.IGNORECASE,
)


class Intent(NamedTuple):
    """What the wording of a request suggests about its program."""

    asks: bool  # the person is likely to have something to answer
    surely_asks: bool
    needs_consent: bool
    has_condition: bool
    repeats: bool
    iterates: bool
    shows: bool
    computes: bool
    refers_back: bool  # to the request before it
    is_question: bool  # and nothing more, so it wants nothing changed


def intent_of(request: str, agents: Iterable[str] = ()) -> Intent:
    text = unquoted(request).replace("’", "'")
    text = _WAIVED.sub("", text)
    if names := "|".join(map(re.escape, agents)):
        text = re.sub(_ASKING_ANOTHER.format(names), "", text, flags=re.IGNORECASE)
    needs_consent, repeats = bool(_CONSENT.search(text)), bool(_UNTIL.search(text))
    return Intent(
        asks=needs_consent or bool(_ASKING.search(text)),
        surely_asks=bool(_SURELY_ASKING.search(text)),
        needs_consent=needs_consent,
        has_condition=bool(_CONDITION.search(text)) or (needs_consent and not repeats),
        repeats=repeats,
        iterates=bool(_EACH.search(text)),
        shows=bool(_SHOWING.search(text)),
        computes=bool(_COMPUTING.search(text)),
        refers_back=bool(_REFERRING_BACK.search(text)),
        is_question=bool(_PLAIN_QUESTION.fullmatch(text))
        and not re.search(r" (?:and|then) ", text),
    )
