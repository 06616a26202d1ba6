"""Runs a session: commit what is about to happen, do it, and commit the result.

`driver` is that loop. `effects` does the things: it calls models, runs tools and asks people.
`journal` keeps the state in step with the stored log, and `group_commit` batches the writes.

It may import `app` and what that may. Start with `driver`.
"""
