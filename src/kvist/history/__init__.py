"""Readings of a log: results, replay, diffs, forks and exports. Nothing here calls a tool.

It may import `engine` and what that may. Start with `results`, or with `forks`.
"""
