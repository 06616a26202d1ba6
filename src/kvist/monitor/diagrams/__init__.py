"""The data behind the page's two diagrams. The page does the layout.

`flow` shows who did what in one session, over time. `tree` shows how a session, its forks and its
branches diverge. Both only read logs, and import only `log_cache` from the rest of the monitor.
Start with `flow`.
"""
