"""Line syntax, the small language that programs are written in. All of it is pure.

    text -> parser (with lines) -> Program of instructions -> checker -> evaluation

Start at `instructions`, which defines the data. `program` prints it. `evaluation` gives the value
of one text or condition; stepping through a program is the job of `core`. `schema` checks the
arguments of tools. The package imports only `errors`, `text` and `values`.
"""
