"""The rules of `Artifacts`, in SQL that SQLite and Postgres both speak."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kvist.errors import KvistError, StoreError
from kvist.stores.artifacts import checks, full_text, meaning
from kvist.stores.artifacts.medium import Medium, Within, listed
from kvist.stores.artifacts.protocol import Artifact, Hit, Kind, Rating, Review

SPARE = 40  # candidates beyond the limit, which ratings and the other ranking may lift

_ARTIFACTS = """SELECT id, name, kind, title, content, details, created, superseded, stars, raters
    FROM artifacts JOIN artifact_scopes USING (scope)"""
_DETAILS = "metadata", "session", "entry", "agent", "sources", "supersedes"

_T = TypeVar("_T")


class TableArtifacts:
    """The protocol `Artifacts` describes the methods. A write first locks its scope."""

    def __init__(self, medium: Medium) -> None:
        self._medium = medium
        self._run = medium.run

    def save(self, artifact: Artifact) -> Artifact:
        artifact = checks.artifact(artifact)
        words, length = full_text.terms(artifact)
        terms = self._medium.words.prepare(words)

        def work() -> Artifact:
            self._medium.lock(artifact.scope)
            if number := self._number(artifact.scope, artifact.id):
                return self._load(number)
            if self._run("SELECT 1 FROM artifacts WHERE id = ?", artifact.id):
                raise KvistError(f"the artifact id {artifact.id!r} is taken")
            for source in artifact.sources:
                self._known(artifact.scope, source)
            for older in artifact.supersedes:
                if self._load(self._known(artifact.scope, older)).kind != "learning":
                    raise KvistError(f"artifact {older!r} is no learning, so cannot be superseded")
            return self._load(self._insert(artifact, terms, length))

        return self._write(work)

    def get(self, scope: str | None, id: str) -> Artifact | None:
        return self._read(lambda: self._load(n) if (n := self._number(scope, id)) else None)

    def search(
        self, scope: str | None, query: str, limit: int = 5, kind: Kind | None = None
    ) -> Sequence[Hit]:
        limit = checks.limit(limit)

        def find() -> tuple[Within, dict[int, float]] | None:
            if not (within := self._within(scope, kind)) or not limit:
                return None
            return within, full_text.scores(self._medium.words, within, query, limit + SPARE)

        if not (found := self._read(find)):
            return []
        within, by_words = found
        # Outside a transaction, so that no session waits for the model.
        by_meaning = meaning.scores(self._medium, within, query, limit + SPARE, by_words)
        scores = {n: by_words.get(n, 0) + by_meaning.get(n, 0) for n in by_words | by_meaning}
        return self._read(lambda: self._hits(scores, limit)) if scores else []

    def list(
        self, scope: str | None, limit: int | None = None, kind: Kind | None = None
    ) -> Sequence[Artifact]:
        return self._select(scope, kind, "ORDER BY number DESC", limit)

    def rate(
        self, scope: str | None, id: str, rater: str, stars: int, comment: str = ""
    ) -> Artifact:
        review = checks.review(rater, stars, comment)

        def work() -> Artifact:
            number = self._locked(scope, id)
            self._run(
                "DELETE FROM artifact_ratings WHERE artifact = ? AND rater = ?",
                number,
                review.rater,
            )
            self._run(
                "INSERT INTO artifact_ratings VALUES (?, ?, ?, ?)",
                *(number, review.rater, review.stars, review.comment),
            )
            self._run(
                """UPDATE artifacts SET (stars, raters) = (
                    SELECT sum(stars), count(*) FROM artifact_ratings WHERE artifact = number
                ) WHERE number = ?""",
                number,
            )
            return self._load(number)

        return self._write(work)

    def reviews(self, scope: str | None, id: str) -> Sequence[Review]:
        query = "SELECT rater, stars, comment FROM artifact_ratings WHERE artifact = ? ORDER BY 1"
        rows = self._read(lambda: self._run(query, self._known(scope, id)))
        return [Review(*row) for row in rows]

    def remove(self, scope: str | None, id: str) -> None:
        def work() -> None:
            number = self._locked(scope, id)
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
            self._medium.words.remove(number)

        self._write(work)

    def best_learnings(self, scope: str | None, limit: int = 5) -> Sequence[Artifact]:
        order = "coalesce(1.0 * stars / nullif(raters, 0), 3) DESC, number DESC"
        return self._select(scope, "learning", f"AND NOT superseded ORDER BY {order}", limit)

    def scopes(self) -> dict[str, int]:
        query = "SELECT name, size FROM artifact_scopes ORDER BY name"
        return dict(self._read(lambda: self._run(query)))

    def _read(self, work: Callable[[], _T]) -> _T:
        return self._medium.transact(work, write=False)

    def _write(self, work: Callable[[], _T]) -> _T:
        return self._medium.transact(work, write=True)

    def _hits(self, scores: dict[int, float], limit: int) -> Sequence[Hit]:
        rows = self._run(
            "SELECT number, stars, raters FROM artifacts"
            f" WHERE number IN ({listed(scores)}) AND NOT superseded"
        )
        ranked = sorted(
            ((scores[n] * full_text.nudge(*rated), n) for n, *rated in rows), reverse=True
        )
        return [Hit(self._load(number), score) for score, number in ranked[:limit]]

    def _insert(self, artifact: Artifact, terms: str, length: int) -> int:
        [(scope,)] = self._run("SELECT scope FROM artifact_scopes WHERE name = ?", artifact.scope)
        self._tally(scope, 1, length)
        details = json.dumps({name: getattr(artifact, name) for name in _DETAILS})
        self._run(
            "INSERT INTO artifacts (id, scope, kind, created, words, details, title, content)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(artifact.id, scope, artifact.kind, self._medium.now(), length, details),
            *(artifact.title, artifact.content),
        )
        number = self._known(artifact.scope, artifact.id)
        self._medium.words.add(number, scope, artifact.kind, terms)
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
        return next(
            (Within(number, kind, int(size), int(n)) for number, size, n in rows if size), None
        )

    def _select(
        self, scope: str | None, kind: Kind | None, rest: str, limit: int | None
    ) -> Sequence[Artifact]:
        if limit is not None:
            rest += f" LIMIT {checks.limit(limit)}"

        def rows() -> Sequence[Any]:
            within = self._within(scope, kind)
            return self._run(f"{_ARTIFACTS} WHERE {within.condition} {rest}") if within else []

        return [self._artifact(row) for row in self._read(rows)]

    def _number(self, scope: str | None, id: str) -> int | None:
        within = self._within(scope, None)
        if not within or not checks.is_name(id):
            return None
        rows = self._run(f"SELECT number FROM artifacts WHERE id = ? AND {within.condition}", id)
        return rows[0][0] if rows else None

    def _known(self, scope: str | None, id: str) -> int:
        if number := self._number(scope, id):
            return number
        raise _unknown(id)

    def _locked(self, scope: str | None, id: str) -> int:
        """The number of an artifact that no one else can change until the transaction ends."""
        number = self._known(scope, id)
        home = "SELECT name FROM artifacts JOIN artifact_scopes USING (scope) WHERE number = ?"
        for (name,) in self._run(home, number):
            self._medium.lock(name)
        if not self._run(home, number):  # removed while this waited
            raise _unknown(id)
        return number

    def _load(self, number: int) -> Artifact:
        return self._artifact(self._run(f"{_ARTIFACTS} WHERE number = ?", number)[0])

    def _artifact(self, row: Any) -> Artifact:
        id, scope, kind, title, content, details, created, superseded, stars, raters = row
        try:
            rest = json.loads(details)
            rest.update(sources=tuple(rest["sources"]), supersedes=tuple(rest["supersedes"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StoreError(f"{self._medium.name}: artifact {id!r} is damaged") from None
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


def _unknown(id: str) -> KvistError:
    return KvistError(f"unknown artifact {repr(id)[:100]}")
