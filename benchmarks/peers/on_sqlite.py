"""The floor: no framework, and one synced commit each for a round's call and its result."""

import json
import sqlite3
from contextlib import closing

import script


def loop(store: str, rounds: int) -> script.Figures:
    figures: script.Figures = {}
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        for setting in "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON":
            db.execute(f"PRAGMA {setting}")
        db.execute("CREATE TABLE log (seq INTEGER PRIMARY KEY, message TEXT)")
        messages = []

        def save(**message: object) -> None:
            messages.append(message)
            db.execute("INSERT INTO log (message) VALUES (?)", [json.dumps(message)])

        with script.timed(figures, "round_ms", per=rounds):
            save(role="user", text=script.prompt(rounds))
            while (page := script.next_page(messages[0]["text"], len(messages))) is not None:
                save(role="assistant", tool="fetch", arguments={"page": page})
                save(role="tool", text=script.fetch(page))
            save(role="assistant", text=script.ANSWER)
    figures["disk_mb"] = script.disk_mb(store)

    with closing(sqlite3.connect(store)) as db:
        saved = [json.loads(row) for (row,) in db.execute("SELECT message FROM log ORDER BY seq")]
    script.check((message["text"] for message in saved if message["role"] == "tool"), rounds)
    return figures


if __name__ == "__main__":
    script.main(loop)
