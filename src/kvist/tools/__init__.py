"""Tools: how a function becomes one, what it is handed, and those that come with Kvist.

Start at `definition`, and `signature` for how a function gets its schema. A running tool can ask
for a `context` and for `shared_state`. `builtin` lists the built-in tools, most of which are in
`files`, `shell`, `team` and `memory_tools`. `mcp` has the tools of a server.

It may import `stores`, `core` and `language`, but not the engine: a tool reaches its session only
through the protocol `context.SessionAccess`. The docstring of a built-in tool is read by models.
"""
