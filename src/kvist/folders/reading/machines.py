"""A config's `state_machine`, whose states are other configs or lists of tools."""

from collections.abc import Collection
from dataclasses import replace

from kvist.errors import unknown
from kvist.folders.contents import COMPARISONS, ConfigFile, StateMachine, ToolName, Transition
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.references import References, named

_TRIGGER_KEYS = {"tool_call": "tool_name", "step_count": "min_steps", "state_pattern": "pattern"}


def machine_of(node: Node, tools: tuple[ToolName, ...], names: References) -> StateMachine | None:
    if not node.value:
        return None
    inline = node["states"].entries
    states = {*names.configs, *inline}
    own_tools = {
        name: names.tools(state["tools"]) if state["tools"].is_set else tools
        for name, state in inline.items()
        if state["tools"].is_set or name not in names.configs
    }
    transitions = [one for item in node["transitions"] if (one := _transition(item, states))]
    transitions += [
        Transition(name, target, "tool_call", move["on_tool"].value)
        for name, state in inline.items()
        for move in state["transitions"]
        if (target := named(move["to"], "state", states))
    ]
    if initial := named(node.either("initial_state", "initial"), "state", states):
        return StateMachine(initial, tuple(transitions), own_tools)
    node.place.fault("'state_machine' needs the key 'initial_state'")
    return None


def with_known_triggers(
    config: ConfigFile, node: Node, tools: set[ToolName], names: References
) -> ConfigFile:
    """`config`, its triggers naming tools as they are shown. `tools` are all that are in use."""
    if config.machine is None:
        return config
    shown = {tool.registered: tool.shown for tool in tools} | {t.shown: t.shown for t in tools}
    triggers = [item["trigger"]["tool_name"] for item in node["transitions"]]
    for state in node["states"].entries.values():
        triggers += [move["on_tool"] for move in state["transitions"]]
    agents = {tool.shown for tool in tools if tool.registered not in names.functions}
    for trigger in triggers:
        if trigger.value in agents:
            message = f"{trigger.value!r} is an agent, and only a tool sets off a transition"
            trigger.place.fault(message, tolerated=True)
        elif not config.servers:  # whose tools are not known yet
            named(trigger, "tool", shown, tolerated=True)
    transitions = tuple(
        replace(one, trigger=shown.get(one.trigger, one.trigger))
        if isinstance(one.trigger, str)
        else one
        for one in config.machine.transitions
    )
    return replace(config, machine=replace(config.machine, transitions=transitions))


def _transition(node: Node, states: Collection[str]) -> Transition | None:
    source = named(node["from_state"], "state", {*states, "*"}, tolerated=True)
    target = named(node["to_state"], "state", states)
    if (kind := node["trigger"]["type"].value) is None:
        return None
    trigger = node["trigger"][_TRIGGER_KEYS[kind]]
    if not trigger.is_set:
        trigger.place.fault(f"a {kind} trigger needs the key {_TRIGGER_KEYS[kind]!r}")
    for wanted in trigger.entries.values():
        for key, bound in wanted.entries.items():
            if key.startswith("$") and key not in COMPARISONS:
                bound.place.fault(unknown("comparison", key, COMPARISONS), tolerated=True)
    if source not in {*states, "*"} or not source or not target:
        return None
    return Transition(source, target, kind, trigger.plain, node["priority"].value or 0)
