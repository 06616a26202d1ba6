"""What Monty lacks of Python. These files run inside the sandbox, and Kvist never imports them.

A file that is named like a module of the standard library stands in for that module. If Monty has
the module too, the file starts out with all of Monty's names, and only adds or replaces some. A
file whose name starts with `_` serves the code that `scripts.rewriter` writes.

The files are not rewritten themselves, so they keep to what Monty has: no `yield`, `del` or
`super()`, no decorators on methods, no `a, b = ...` in a class's body, and no comparison of objects
with `<`.
"""
