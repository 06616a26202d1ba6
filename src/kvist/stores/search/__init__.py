"""Search in all that sessions said, asked, called and failed.

Start with `sessions.py`. `words.py` says what is searched, `query.py` what is looked for, and
`snippets.py` shows where it is. `names.py` finds parts of ids and titles.

`index.py` keeps a store's own full-text index, which is
`sqlite.py` here or `postgres/words.py`. `scan.py` finds the same in a store that has none.
"""
