"""Long-term memory: the artifacts that agents save for later sessions, and the search for them.

Start with `protocol.py`. `store.py` implements it on a `Backend`, which is `sqlite.py` here or
`postgres/artifacts.py`. A search adds up two scores, from `full_text.py` and `embeddings.py`.
It imports only the top-level helpers, and nothing else from `stores`.
"""
