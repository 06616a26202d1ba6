"""Compilers, which turn what a person wrote into a program.

`protocol` defines a compiler, and the one that only parses. For plain language, start at `llm`:

    context -> writer: prompts, asking -> attempts: repairs, lowering, checks -> voting

It may import `oracles`, `core`, `scripts` and `language`. It knows nothing of sessions: all that it
is told of an app is a plain dict, the context.
"""
