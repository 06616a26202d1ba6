"""Opens the store that a user names with `store=` or `--store`."""

import os
import re

from kvist.errors import StoreError, missing_extra
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store

# Two letters at least, since C://data is a path. A Path made of a URL keeps only one slash.
_URL = re.compile(r"\s*(?:jdbc:)?([a-z][a-z0-9+.-]+):[/\\]", re.IGNORECASE)
# As a path, a mistyped URL or libpq's `key=value` form would put a password in a file's name.
_ALMOST_URL = re.compile(
    r"""\w\w:// | \w\w:/.*:.*@ | ^(?![/\\~.]|[a-z]:[/\\]).*:.*@
    | (^|\s)(host|dbname)\s*= | (^|[\s?&;])password\s*=""",
    re.IGNORECASE | re.VERBOSE,
)


def open_store(where: str | os.PathLike[str] | Store | None) -> Store:
    """Memory for None or ":memory:", SQLite for a path, Postgres for a URL; a store as it is."""
    if isinstance(where, Store):
        return where
    if where is None:
        return MemoryStore()
    if not isinstance(where, str | os.PathLike):
        raise StoreError(f"a store is a path, a URL or a Store, not {type(where).__name__}")
    path = os.fsdecode(where)
    if path == ":memory:":
        return MemoryStore()
    if not path.strip():
        raise StoreError("the store's path is empty; give a file's path, or ':memory:'")
    if url := _URL.match(path):
        return _open_url(url[1], path)
    if _ALMOST_URL.search(path):
        raise StoreError(
            "the store is neither a plain path nor a URL like postgresql://USER@HOST/DATABASE"
        )

    from kvist.stores.sqlite import SqliteStore

    return SqliteStore(path)


def is_path(where: str) -> bool:
    """Whether it is a plain path. Anything else may hold a password, and must not be shown."""
    return not (_URL.match(where) or _ALMOST_URL.search(where))


def _open_url(scheme: str, url: str) -> Store:
    if scheme.lower().partition("+")[0] not in ("postgresql", "postgres"):
        # Only the scheme is shown: the rest may hold a password.
        raise StoreError(
            f"{scheme}:// stores are not supported; give a SQLite path or a postgresql:// URL"
        )
    try:
        from kvist.stores.postgres.store import PostgresStore
    except ImportError:
        raise missing_extra("postgres", "a postgresql:// store") from None
    return PostgresStore(url)
