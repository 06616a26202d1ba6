"""Programs in ordinary Python: checking a script, and running it in a sandbox.

The sandbox is Monty, an interpreter for a part of Python that runs in a worker process. A script
gets there in three steps:

1. `checker` refuses what would fail, or would not do what CPython does (`gaps` lists that).
2. `rewriter` turns the Python that Monty lacks into Python that it has, with calls into `library`.
3. `interpreter` runs the result in `sandbox`, and stops at each request for a tool or a person.

Nothing here knows of the log: `core.decide.scripts` turns requests into entries. This package may
import `language`. Start with `interpreter`.
"""
