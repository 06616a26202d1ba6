"""The built-in set of `kvist eval`, which scores a model as the compiler of plain language.

Start in `running`. It runs each of `requests` on a new `shop`, `judging` scores what came of it,
and `scorecard` is the report.
"""
