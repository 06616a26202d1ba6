"""Session ids."""

import os

from kvist.errors import KvistError

_MAX_ID_LENGTH = 200


def new_id() -> str:
    return os.urandom(6).hex()


def checked_id(id: str) -> str:
    if not isinstance(id, str) or not id.strip() or not id.isprintable():
        raise KvistError(f"a session's id is one line of printable text, not {id!r}")
    if len(id) > _MAX_ID_LENGTH:
        raise KvistError(f"a session's id has at most {_MAX_ID_LENGTH} characters")
    return id
