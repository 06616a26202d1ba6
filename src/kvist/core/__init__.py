"""What a log means. All of it is pure: no I/O, no clock and no random numbers.

`entries` defines the facts that a log holds. `fold` turns entries into a `state`, and `decide`
gives the entry that follows from a state. The engine runs those two in a loop.

It may import `language`, and from `scripts` the data that a script exchanges. Start with `decide`.
"""
