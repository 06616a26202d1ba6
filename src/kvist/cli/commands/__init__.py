"""One module for each group of commands, which lists them in `COMMANDS`.

A command imports the engine only when it runs, so that `kvist --help` and `kvist ls` start quickly.
"""
