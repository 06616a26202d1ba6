"""Checks on session ids, and on the names of scopes in long-term memory."""

import os

from kvist.errors import KvistError

_MAX_ID_LENGTH = 200
_MAX_SCOPE_LENGTH = 90


def new_id() -> str:
    return os.urandom(6).hex()


def checked_id(id: str) -> str:
    if not isinstance(id, str) or not id.strip() or not id.isprintable():
        raise KvistError(f"a session's id is one line of printable text, not {id!r}")
    if len(id) > _MAX_ID_LENGTH:
        raise KvistError(f"a session's id has at most {_MAX_ID_LENGTH} characters")
    return id


def checked_scope(scope: str) -> str:
    fits = isinstance(scope, str) and scope.strip() and scope.isprintable() and "/" not in scope
    if not fits or len(scope) > _MAX_SCOPE_LENGTH:
        raise KvistError(
            f"a memory scope is up to {_MAX_SCOPE_LENGTH} printable characters without '/', "
            f"not {scope!r}"
        )
    return scope
