"""The embedded model: llama.cpp on this machine, with no key and no account.

Start with `oracle.py`. Its first reply gets a GGUF file from `cache.py`, which downloads (`hub.py`)
and converts (`conversion.py`) it if need be. `model.py` then runs the file in a child process,
`worker.py`. `tool_calling.py` gives tools to models whose chat template has none.

It reuses the Chat Completions code in `hosted/`. Packages of the `local` extra are imported only
at the first reply.
"""
