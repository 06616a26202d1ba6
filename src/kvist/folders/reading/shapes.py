"""The keys of each kind of file, as JSON Schema. The reader and `schemas/*.json` share them."""

from typing import Any, TypeAlias

Shape: TypeAlias = dict[str, Any]


def _of(kind: str, **more: Any) -> Shape:
    return {"type": [kind, "null"], **more}


def _record(*required: str, **properties: Shape) -> Shape:
    shape = _of("object", properties=properties, additionalProperties=False)
    return shape | ({"required": list(required)} if required else {})


def _list(item: Shape) -> Shape:
    return _of("array", items=item)


def _map(value: Shape) -> Shape:
    return _of("object", additionalProperties=value)


def _choice(*choices: str) -> Shape:
    return _of("string", format="name", enum=[*choices, None])


def _any_of(*shapes: Shape) -> Shape:
    return {"anyOf": list(shapes)}


ANY: Shape = {}
TEXT, FLAG, WHOLE, NUMBER = _of("string"), _of("boolean"), _of("integer"), _of("number")
NAME = _of("string", format="name")
NAMES = _list(NAME)

_PARAMETER_KEYS = {
    "type": _any_of(NAME, NAMES),
    "description": TEXT,
    "required": _any_of(FLAG, NAMES),  # a list is JSON Schema's, for an object's own keys
    "default": ANY,
    "value": ANY,
    **dict.fromkeys(["choices", "categories", "values", "enum"], _list(ANY)),
}
SCHEMA_KEYS = (
    *("items", "properties", "additionalProperties", "anyOf", "oneOf", "format", "pattern"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "examples", "title"),
)
PARAMETER = _record(name=NAME, **_PARAMETER_KEYS, **dict.fromkeys(SCHEMA_KEYS, ANY))
PARAMETERS = _any_of(_map(PARAMETER), _list(PARAMETER | {"required": ["name"]}))

_TRIGGER = _record(
    "type",
    type=_choice("tool_call", "step_count", "state_pattern"),
    tool_name=NAME,
    min_steps=WHOLE,
    pattern=_map(ANY),
)
_TRANSITION = _record(
    "from_state",
    "to_state",
    "trigger",
    name=TEXT,
    description=TEXT,
    from_state=NAME,
    to_state=NAME,
    trigger=_TRIGGER,
    priority=WHOLE,
)
_STATE = _record(
    description=TEXT,
    tools=NAMES,
    transitions=_list(_record("on_tool", "to", on_tool=NAME, to=NAME)),
)
_MACHINE = _record(
    initial_state=NAME,
    initial=NAME,
    transitions=_list(_TRANSITION),
    states=_map(_STATE),
    on_no_match=_choice("stay", "error"),
)
_SERVER = _record(
    command=_any_of(TEXT, _list(TEXT)),
    args=_list(TEXT),
    url=NAME,
    env=_map(TEXT),
    cwd=TEXT,
    headers=_map(TEXT),
    name=NAME,
    prefix=NAME,
    only=NAMES,
    approve=_any_of(FLAG, NAMES),
    idempotent=_any_of(FLAG, NAMES, _choice("hints")),
    timeout=NUMBER,
    connect_timeout=NUMBER,
)

CONFIG = _record(
    name=NAME,
    description=TEXT,
    instructions=TEXT,
    system_template=TEXT,
    model=NAME,
    llm_model=NAME,
    tools=NAMES,
    mcp=_any_of(_list(_SERVER), _map(_SERVER)),
    budget=_record(calls=WHOLE, tokens=WHOLE, dollars=NUMBER, seconds=NUMBER),
    approve=NAMES,
    namespaces=_map(_choice("r", "rw")),
    state_namespaces=NAMES,
    memory=NAME,
    interactive=FLAG,
    enable_builtin_agents=FLAG,
    options=_map(ANY),
    state_machine=_MACHINE,
)
TASK = _record(
    name=NAME,
    description=TEXT,
    prompt=TEXT,
    parameters=PARAMETERS,
    agent=NAME,
    tools=NAMES,
    instructions=TEXT,
    system_template=TEXT,
    llm_model=NAME,
    next_task=NAME,
    task_sequence=NAMES,
    pass_result_as=NAME,
    chain_config=NAME,
)
TEMPLATE = _record("template", name=NAME, description=TEXT, template=TEXT)
TOOL = _record(
    name=NAME,
    description=TEXT,
    parameters=_any_of(_map(ANY), _list(ANY)),  # PARAMETERS, or a whole JSON Schema
    implementation_path=NAME,
    implementation=NAME,
    function=ANY,
    is_interactive=FLAG,
    next_tool=NAME,
    options=_record(
        include_reason=FLAG,
        respond_with_text=FLAG,
        include_only_in_context_window=FLAG,
        context_window=WHOLE,
        reduced_context_window_enabled=FLAG,
        reduced_context_window=WHOLE,
        reduced_context_window_ignore_list=NAMES,
    ),
)

FILES = {"config": CONFIG, "task": TASK, "template": TEMPLATE, "tool": TOOL}
