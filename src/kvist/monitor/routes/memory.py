"""Routes that read long-term memory, across all scopes."""

from dataclasses import asdict, replace
from itertools import islice

from kvist.core.entries import ToolCall
from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError
from kvist.monitor.api import ApiCall, HTTPError, route
from kvist.monitor.markdown import Node, markdown_tree
from kvist.stores.artifacts.protocol import KINDS, Artifact, Artifacts, Kind
from kvist.stores.lists import lists_of
from kvist.stores.protocol import SessionRecord, Store
from kvist.tools.memory import artifact_id, preview_of

_MAX_LISTED = 1000
_MAX_CITED = 100
_MAX_SAVED = 1000  # artifacts of one call that can be traced to an imported session
_MAX_SEARCHED = 5000  # sessions, for that one
_MAX_UNMARKED = 5000  # characters; a longer text keeps its Markdown signs in a preview
_INLINE_TAGS = ("a", "code", "em", "s", "strong")
_LISTED_FIELDS = ("id", "scope", "kind", "agent", "session", "created", "rating", "superseded")


def _artifacts(call: ApiCall) -> object:
    artifacts, query = call.store.artifacts(), call.text("q").strip()
    scope, kind = call.text("scope") or None, _kind(call)
    limit = call.number("limit", 50, _MAX_LISTED)
    if query:
        found = [hit.artifact for hit in artifacts.search(scope, query, limit + 1, kind)]
    else:
        found = list(artifacts.list(scope, limit + 1, kind))
    return {
        "artifacts": [_listed(artifact, query) for artifact in found[:limit]],
        "more": len(found) > limit,
        "scopes": artifacts.scopes(),
        "kinds": KINDS,
    }


def _artifact(call: ApiCall) -> object:
    artifacts, id = call.store.artifacts(), call.part("artifact")
    if not (artifact := artifacts.get(None, id)):
        raise HTTPError(404, f"there is no artifact {id[:200]!r}")
    maker = _maker(call.store, artifact)
    return asdict(artifact) | {
        "markdown": markdown_tree(artifact.content) if _is_markdown(artifact) else None,
        "reviews": artifacts.reviews(None, id),
        "cited": _cited(artifacts, artifact),
        "session_exists": maker is not None and maker == artifact.session,
        "found_in": maker,
    }


def _kind(call: ApiCall) -> Kind | None:
    kind = call.text("kind").lower()
    if not kind:
        return None
    if kind not in KINDS:
        raise KvistError(f"kind is one of {', '.join(KINDS)}, not {kind[:40]!r}")
    return kind


def _listed(artifact: Artifact, query: str = "") -> dict[str, object]:
    fields = {name: getattr(artifact, name) for name in _LISTED_FIELDS}
    if _is_markdown(artifact) and len(artifact.content) <= _MAX_UNMARKED:
        artifact = replace(
            artifact, content="".join(map(_words, markdown_tree(artifact.content) or []))
        )
    return fields | {"preview": preview_of(artifact, query)}


def _words(node: Node) -> str:
    if isinstance(node, str):
        return node
    tag, _, children = node
    return "".join(map(_words, children)) + ("" if tag in _INLINE_TAGS else " ")


def _is_markdown(artifact: Artifact) -> bool:
    usual = "markdown" if artifact.kind in ("insight", "learning") else "plain"
    return str(artifact.metadata.get("format", usual)) == "markdown"


def _cited(artifacts: Artifacts, artifact: Artifact) -> dict[str, object]:
    """Return its sources and what it supersedes, by id. A removed artifact is None."""
    ids = (*artifact.supersedes, *artifact.sources)[:_MAX_CITED]
    return {id: (cited := artifacts.get(artifact.scope, id)) and _listed(cited) for id in ids}


def _maker(store: Store, artifact: Artifact) -> str | None:
    """Return the id that the artifact's session has now, if the store has that session.

    A session that is newer than the artifact may only have reused the id, or have been imported.
    """
    if not artifact.session:
        return None
    named = store.find(artifact.session)
    if named and (named.created <= artifact.created or _has_call(store, named, artifact)):
        return named.id
    latest = islice(lists_of(store).latest(), _MAX_SEARCHED)
    imported = (record for _, record in latest if "imported" in record.origin)
    return next((record.id for record in imported if _has_call(store, record, artifact)), None)


def _has_call(store: Store, record: SessionRecord, artifact: Artifact) -> bool:
    if not artifact.entry or not record.inherited < artifact.entry <= record.length:
        return False
    try:
        [call] = read_log(store, record.id, artifact.entry - 1, artifact.entry)
    except StoreError:
        return False
    return isinstance(call, ToolCall) and any(
        artifact_id(artifact.scope, call.key, n) == artifact.id for n in range(_MAX_SAVED)
    )


ROUTES = [route("GET", "memory", _artifacts), route("GET", "memory/{artifact}", _artifact)]
