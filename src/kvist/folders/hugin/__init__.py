"""Run tools that were written for Hugin as Kvist tools.

Start in `adapter`, which calls such a tool and translates its response. The tool sees the session
through `stack`, which `history` fills from the log. `interactions` and `tasks` hold the classes
that it builds, and `kvist.hugin` exports those. The `builtins` files are Hugin's built-in tools.

It may import `folders.contents`, `folders.templating` and the layers below `kvist.folders`.
"""
