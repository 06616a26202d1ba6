"""A fleet: worker processes that run the sessions of one Postgres store.

The store holds all state. Temporal only decides which worker drives which session, and picks
another if that one dies; it sees session ids and nothing else. Steering makes a session due in the
store's schedule, `dispatcher.py` starts a workflow for it, some worker gets the activity, and
`runner.py` resumes the session. The lease, and not Temporal, keeps two workers from both writing.

Start with `worker.py`. It may import `sessions` and below, but not `folders` or `monitor`. It needs
the `temporal` extra, so import it lazily.
"""
