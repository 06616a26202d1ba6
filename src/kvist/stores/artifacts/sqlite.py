"""Artifacts in SQLite, whether in a file or in memory."""

import json
import time
from collections.abc import Sequence
from typing import Any

from kvist.errors import KvistError, StoreError
from kvist.stores.artifacts import checks, full_text, meaning
from kvist.stores.artifacts.database import Database, Within
from kvist.stores.artifacts.protocol import Artifact, Hit, Kind, Rating, Review

SPARE = 40  # candidates beyond the limit, which ratings and the other ranking may lift

_ARTIFACTS = """SELECT id, name, kind, title, content, details, created, superseded, stars, raters
    FROM artifacts JOIN artifact_scopes USING (scope)"""
_DETAILS = "metadata", "session", "entry", "agent", "sources", "supersedes"


class SqliteArtifacts:
    """The protocol `Artifacts` describes the methods."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, artifact: Artifact) -> Artifact:
        artifact = checks.artifact(artifact)
        terms, length = full_text.terms(artifact)
        with self._database.transaction(write=True):
            if number := self._number(artifact.scope, artifact.id):
                return self._load(number)
            if self._number(None, artifact.id):
                raise KvistError(f"the artifact id {artifact.id!r} is taken")
            for source in artifact.sources:
                self._known(artifact.scope, source)
            for older in artifact.supersedes:
                if self._load(self._known(artifact.scope, older)).kind != "learning":
                    raise KvistError(f"artifact {older!r} is no learning, so cannot be superseded")
            return self._load(self._insert(artifact, terms, length))

    def get(self, scope: str | None, id: str) -> Artifact | None:
        with self._database.transaction(write=False):
            number = self._number(scope, id)
            return self._load(number) if number else None

    def search(
        self, scope: str | None, query: str, limit: int = 5, kind: Kind | None = None
    ) -> Sequence[Hit]:
        limit = checks.limit(limit)
        with self._database.transaction(write=False):
            within = self._within(scope, kind)
            if not within or not limit:
                return []
            by_words = full_text.scores(self._database.db, within, query, limit + SPARE)
        # Outside the transaction, so that no session waits for the model.
        by_meaning = meaning.scores(self._database, within, query, limit + SPARE, by_words)
        scores = {n: by_words.get(n, 0) + by_meaning.get(n, 0) for n in by_words | by_meaning}
        with self._database.transaction(write=False):
            ranked = self._run(
                f"""SELECT number, value * {full_text.NUDGE} AS score
                FROM json_each(?) CROSS JOIN artifacts ON number = CAST(key AS INTEGER)
                WHERE NOT superseded ORDER BY score DESC, number DESC LIMIT ?""",
                json.dumps(scores),
                limit,
            )
            return [Hit(self._load(number), score) for number, score in ranked]

    def list(
        self, scope: str | None, limit: int | None = None, kind: Kind | None = None
    ) -> Sequence[Artifact]:
        return self._select(scope, kind, "ORDER BY number DESC", limit)

    def rate(
        self, scope: str | None, id: str, rater: str, stars: int, comment: str = ""
    ) -> Artifact:
        review = checks.review(rater, stars, comment)
        with self._database.transaction(write=True):
            number = self._known(scope, id)
            self._run(
                "REPLACE INTO artifact_ratings VALUES (?, ?, ?, ?)",
                *(number, review.rater, review.stars, review.comment),
            )
            self._run(
                """UPDATE artifacts SET (stars, raters) = (
                    SELECT sum(stars), count(*) FROM artifact_ratings WHERE artifact = number
                ) WHERE number = ?""",
                number,
            )
            return self._load(number)

    def reviews(self, scope: str | None, id: str) -> Sequence[Review]:
        query = "SELECT rater, stars, comment FROM artifact_ratings WHERE artifact = ? ORDER BY 1"
        with self._database.transaction(write=False):
            return [Review(*row) for row in self._run(query, self._known(scope, id))]

    def remove(self, scope: str | None, id: str) -> None:
        with self._database.transaction(write=True):
            number = self._known(scope, id)
            [(home, length)] = self._run(
                "SELECT scope, words FROM artifacts WHERE number = ?", number
            )
            olders = self._run("SELECT older FROM artifact_successions WHERE newer = ?", number)
            self._run("DELETE FROM artifact_successions WHERE ? IN (newer, older)", number)
            for (older,) in olders:
                self._mark_if_superseded(older)
            self._run("DELETE FROM artifacts WHERE number = ?", number)
            self._run("DELETE FROM artifact_ratings WHERE artifact = ?", number)
            self._run("DELETE FROM artifact_vectors WHERE artifact = ?", number)
            self._tally(home, -1, -length)
            self._run("DELETE FROM artifact_scopes WHERE scope = ? AND size = 0", home)
            full_text.remove(self._database.db, number)
        self._database.empty_wal()

    def best_learnings(self, scope: str | None, limit: int = 5) -> Sequence[Artifact]:
        order = "coalesce(1.0 * stars / nullif(raters, 0), 3) DESC, number DESC"
        return self._select(scope, "learning", f"AND NOT superseded ORDER BY {order}", limit)

    def scopes(self) -> dict[str, int]:
        with self._database.transaction(write=False):
            return dict(self._run("SELECT name, size FROM artifact_scopes ORDER BY name"))

    def _insert(self, artifact: Artifact, terms: Sequence[str], length: int) -> int:
        self._run("INSERT OR IGNORE INTO artifact_scopes (name) VALUES (?)", artifact.scope)
        [(scope,)] = self._run("SELECT scope FROM artifact_scopes WHERE name = ?", artifact.scope)
        self._tally(scope, 1, length)
        details = json.dumps({name: getattr(artifact, name) for name in _DETAILS})
        self._run(
            "INSERT INTO artifacts (id, scope, kind, created, words, details, title, content)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(artifact.id, scope, artifact.kind, time.time(), length, details),
            *(artifact.title, artifact.content),
        )
        number: int = self._run("SELECT last_insert_rowid()")[0][0]
        full_text.add(self._database.db, number, scope, terms)
        for id in artifact.supersedes:
            older = self._known(artifact.scope, id)
            self._run("INSERT INTO artifact_successions VALUES (?, ?)", older, number)
            self._mark_if_superseded(older)
        return number

    def _tally(self, scope: int, artifacts: int, words: int) -> None:
        self._run(
            "UPDATE artifact_scopes SET size = size + ?, length = length + ? WHERE scope = ?",
            *(artifacts, words, scope),
        )

    def _mark_if_superseded(self, number: int) -> None:
        self._run(
            "UPDATE artifacts SET superseded = EXISTS"
            " (SELECT 1 FROM artifact_successions WHERE older = number) WHERE number = ?",
            number,
        )

    def _within(self, scope: str | None, kind: Kind | None) -> Within | None:
        """None if the scope is empty."""
        checks.kind(kind)
        if scope is None:
            rows = self._run("SELECT NULL, sum(size), sum(length) FROM artifact_scopes")
        else:
            checks.name(scope, "a scope")
            rows = self._run(
                "SELECT scope, size, length FROM artifact_scopes WHERE name = ?", scope
            )
        return next((Within(number, kind, size, n) for number, size, n in rows if size), None)

    def _select(
        self, scope: str | None, kind: Kind | None, rest: str, limit: int | None
    ) -> Sequence[Artifact]:
        most = -1 if limit is None else checks.limit(limit)
        with self._database.transaction(write=False):
            if not (within := self._within(scope, kind)):
                return []
            query = f"{_ARTIFACTS} WHERE {within.condition} {rest} LIMIT ?"
            return [self._artifact(row) for row in self._run(query, most)]

    def _number(self, scope: str | None, id: str) -> int | None:
        within = self._within(scope, None)
        if not within or not checks.is_name(id):
            return None
        rows = self._run(f"SELECT number FROM artifacts WHERE id = ? AND {within.condition}", id)
        return rows[0][0] if rows else None

    def _known(self, scope: str | None, id: str) -> int:
        if number := self._number(scope, id):
            return number
        raise KvistError(f"unknown artifact {repr(id)[:100]}")

    def _load(self, number: int) -> Artifact:
        return self._artifact(self._run(f"{_ARTIFACTS} WHERE number = ?", number)[0])

    def _artifact(self, row: Any) -> Artifact:
        id, scope, kind, title, content, details, created, superseded, stars, raters = row
        try:
            rest = json.loads(details)
            rest.update(sources=tuple(rest["sources"]), supersedes=tuple(rest["supersedes"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StoreError(f"{self._database.name}: artifact {id!r} is damaged") from None
        return Artifact(
            id=id,
            scope=scope,
            kind=kind,
            title=title,
            content=content,
            created=created,
            superseded=bool(superseded),
            rating=Rating(stars / raters if raters else None, raters),
            **rest,
        )

    def _run(self, statement: str, *values: object) -> Sequence[Any]:
        return self._database.db.execute(statement, values).fetchall()
