"""The API's handlers. Each module lists its routes in `ROUTES`, and `server` collects them.

A handler takes an `ApiCall` and returns JSON data. Start with `sessions`, which only reads.
"""
