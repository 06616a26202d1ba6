"""Folds what a compiler was shown. It belongs to no turn, so it may come anywhere in a log."""

from kvist.core.entries import Look, Trial
from kvist.core.sources import Source
from kvist.core.state import Shape, State


def take_look(state: State, look: Look) -> None:
    if look.declared:
        _keep(state, look.tool, Shape(look.shape, look.declared, look.untrusted))
    if look.untrusted and (look.head or look.shape):
        state.trust.has_shown_compiler = True
    if look.untrusted and look.head:
        state.trust.seen.sources.append(Source(look.head, "tool", None, look.tool, look.seq))


def take_trial(state: State, trial: Trial) -> None:
    for tool, schema in trial.shapes.items():
        _keep(state, tool, Shape(schema, trial.declared[tool], trial.untrusted))
    state.trust.has_shown_compiler |= trial.untrusted


def _keep(state: State, tool: str, shape: Shape) -> None:
    """The first one stays, since a model reads a prompt faster if it starts as the last did."""
    old = state.shapes.get(tool)
    if not (old and old.schema and old.declared == shape.declared):
        state.shapes[tool] = shape
