"""Render a folder's templates in Kvist's sandbox, with the extra names that Hugin provides."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from kvist.app.templates import RenderContext, Template, render
from kvist.core.messages import Message
from kvist.errors import BadValueError, KvistError
from kvist.folders.contents import Folder, Parameter, config_of
from kvist.tools.shared_state import COMMON
from kvist.values import Json, as_text, from_json_text

_MAX_EMBEDDING = 20
_AS_SPEC = re.compile(r"""(\w+)\s*(?:\.|\[\s*["'])(value|description|default|required)\b""")


@dataclass(frozen=True, kw_only=True)
class FolderTemplate(Template):
    """A template that can also use `agent`, the folder's other templates and `x.value`."""

    folder: Folder = field(compare=False, repr=False)

    def _mentions(self, word: str, others: Mapping[str, Template]) -> bool:
        return any(word in source for source in _sources(self.source, self.folder))

    def _rendered(self, context: RenderContext) -> str:
        task = self.folder.tasks.get(context.job.setting.partition("@")[0])
        declared = task.parameters if task else {}
        # `{{ x }}` is the value. Only a template that asks for `x.value` is given the whole spec.
        sources = _sources(self.source, self.folder)
        values = context.job.parameters
        specs = {
            name: _Spec(values[name], declared.get(name))
            for source in sources
            for name, key in _AS_SPEC.findall(source)
            if name in values and not _is_own_key(key, values[name])
        }
        own = {"agent": _agent(context, self.folder)}
        return rendered(self.source, own | context.variables | specs, self.folder)


def rendered(source: str, variables: Mapping[str, Any], folder: Folder, depth: int = 0) -> str:
    """Render `source`. As in Hugin, an undefined name is empty text; the load has warned of it."""
    if depth > _MAX_EMBEDDING:
        raise KvistError(f"templates embed each other more than {_MAX_EMBEDDING} deep")

    def embedded(body: str) -> _Embedded:
        return _Embedded(lambda: rendered(body, variables, folder, depth + 1))

    names = {name: embedded(body) for name, body in folder.templates.items()}
    given = {"format_df_to_string": lambda table, *_, **__: table, **names, **variables}
    return render(source, given, folder.templates, lenient=True).strip()


def _sources(source: str, folder: Folder) -> list[str]:
    """Return `source`, and the sources of the templates that it may embed."""
    sources, unseen = [source], dict(folder.templates)
    for text in sources:
        sources += [unseen.pop(name) for name in list(unseen) if name in text]
    return sources


def _is_own_key(key: str, value: Json) -> bool:
    """Whether `x.key` means a key of the value itself. `x.value` never does."""
    return key != "value" and isinstance(value, dict) and key in value


class _Embedded:
    """Another template as a variable. It is rendered only if it is used."""

    def __init__(self, text: Callable[[], str]) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text()

    template = property(__str__)


class _Answer(str):
    """A plain reply from the previous task, made to look like the result of `finish`."""

    finish_type = "success"
    result = property(str)

    def get(self, key: str, default: Json = None) -> Json:
        return dict(self.items()).get(key, default)

    def items(self) -> list[tuple[str, str]]:
        return [("finish_type", self.finish_type), ("result", str(self))]


class _Spec:
    """A parameter with its declaration, for a template that reads `x.value` or `x.description`."""

    def __init__(self, value: Json, declared: Parameter | None) -> None:
        self.value = _Answer(value) if isinstance(value, str) else value
        if declared:
            self.type, self.required = declared.type, declared.required
            self.default, self.description = declared.default, declared.schema.get("description")

    def __str__(self) -> str:
        return as_text(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)


def _agent(context: RenderContext, folder: Folder) -> SimpleNamespace:
    def last_result(tool_name: str | None = None) -> SimpleNamespace | None:
        return _last_result(context.messages(), tool_name)

    def shared(key: str, namespace: str = COMMON, default: Json = None) -> Json:
        return context.state.get(namespace, {}).get(key, default)

    config = folder.config_in_force(context.job.agent)
    return SimpleNamespace(
        id=context.job.agent.partition(":")[0],
        config=config_of(config) if config else None,
        environment=SimpleNamespace(env_vars=folder.env_vars),
        stack=SimpleNamespace(
            get_last_tool_result_interaction=last_result,
            get_shared_state=shared,
            get_all_shared_state=lambda namespace=COMMON: context.state.get(namespace, {}),
        ),
    )


def _last_result(messages: Sequence[Message], tool: str | None) -> SimpleNamespace | None:
    for message in reversed(messages):
        if message.role == "tool" and tool in (None, message.tool):
            try:
                result = from_json_text(message.text, "the result")
            except BadValueError:
                result = message.text
            return SimpleNamespace(result=result, tool_name=message.tool, is_error=message.is_error)
    return None
