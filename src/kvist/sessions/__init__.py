"""The front door: start a turn, resume it, steer it from outside, and read it.

`session` has the public methods. `runner` checks a request and starts a driver on it, through the
`handle` that caches the session's state. `recovery` says how to go on after a crash or a fork.
`probing` shows a compiler the app's data, through the previews that `scratch` runs.

It may import `history`, `engine` and what those may. Start with `session`, and then `runner`.
"""
