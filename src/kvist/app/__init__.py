"""What a user declares: agents, tasks, templates, and the registry that holds them by name.

The log has only names. `catalog` looks them up in today's code, which is how the pure deciders
learn whether a tool exists, whether its arguments fit, and what an agent's prompt is.

It may import `compiler`, `tools`, `oracles`, `stores`, `core` and what those may. Start with
`agent`, and then `catalog`.
"""
