"""What can be told from a request's words without a model. The word lists are English."""

import re

_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|“([^”\n]+)”|'([^'\n]+)'|‘([^’\n]+)’)(?!\w)""")
_ADDRESS = re.compile(r"https?://\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_FILE = re.compile(
    r"(?<![\w-])[\w-]+\.(?:txt|md|rst|csv|tsv|json|ya?ml|toml|xml|html?|log|pdf|docx?|xlsx?|py)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=[\w,] )[^\W\d]{2,}\b")
_NUMBER = re.compile(r"(?<=[^\W\d] )[#$€£]?(\d+)(?![\w:]|[.,]\d)")
_FILLERS = {"the", "and", "for", "about", "this", "that", "them", "into", "with", "each", "from"}

# Things that no amount of talk does. The words of a row are ways to say the same.
_DEEDS = [
    r"send(?! me\b)|e-?mail|mail|message|notify|post|publish|forward|tweet|upload",
    r"delete|remove|erase|cancel|close|archive|uninstall",
    r"book|reserve|order|buy|purchase|schedule",
    r"pay|refund|transfer|charge",
    r"(?:turn|switch)(?: \w+){0,3} o(?:n|ff)|restart|reboot|shut|lock|unlock|dim|install|deploy",
    r"move|rename",
    r"play",
    r"phone|dial",
]
_CLAUSE_START = r"(?:^|[.,;:!?\n]|\b(?:and|then|please|pls|you)\b)[ \t]*"
_READING = ("get", "read", "fetch", "find", "search", "list", "look", "lookup", "now")
_OTHER_WORK = re.compile(rf"\b(?:load|write|save|{'|'.join([*_READING, *_DEEDS])})\b")


def words(text: str) -> list[str]:
    """Words in lower case, also those of `snake_case` and `camelCase` names."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def stems(text: str) -> set[str]:
    return {word[:4] for word in words(text) if len(word) > 2 and word not in _FILLERS}


def mentions(text: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def files(request: str) -> list[str]:
    return _FILE.findall(_ADDRESS.sub("", request))


def addresses(request: str) -> list[str]:
    return _ADDRESS.findall(request)


def particulars(request: str) -> list[str]:
    """Quotations, numbers, and capitalised words inside a sentence."""
    names = [name for name in _NAME.findall(request) if name[0].isupper()]
    return [*map("".join, _QUOTED.findall(request)), *names, *_NUMBER.findall(request)]


def task_for(agent: str, request: str) -> str:
    """`sum it up`, from `... have the writer sum it up, and ...`; or nothing."""
    found = re.search(
        rf"\b(?:have|having|get|let|ask|tell|make) (?:the )?{re.escape(agent)} (?:to )?"
        r"(.+?)(?:[,;\n]|[.!?](?!\S)| and | then |$)",
        request,
        re.IGNORECASE,
    )
    return found[1] if found else ""


def deeds(request: str) -> list[tuple[str, str]]:
    """Each clause that orders something done in the world, with the pattern of its verbs."""
    return [
        (clause.strip(), verbs)
        for verbs in _DEEDS
        for clause in re.findall(
            rf"{_CLAUSE_START}((?:{verbs})(?: (?!\d|(?:and|or)\b)\S+){{1,6}})",
            _QUOTED.sub("it", request),
            re.IGNORECASE,
        )
    ]


def only_reads(tool: str) -> bool:
    return any(word in _READING for word in words(tool)[:1])


def is_for_other_work(tool: str, verbs: str) -> bool:
    """Whether the first known verb in a tool's name is none of `verbs`."""
    found = _OTHER_WORK.search(" ".join(words(tool)))
    return bool(found and not re.fullmatch(verbs, found[0]))
