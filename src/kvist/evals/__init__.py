"""Evals: run cases again with today's app, score them, and compare them with a baseline.

It may import `kvist.environment` and the layers below that. What keeps an eval's tools from
changing anything is not here but in `engine.playback`, since it must hold in any process.

Start in `evaluation`. `sources` finds the cases, in files (`case_files`) and in logs
(`recordings`). `playing` runs one, while `person` answers its questions. `observing` reads a log as
a `Run`, `scores` and `judge` score that, and `report` has what comes out.
`request_set` is the eval that runs when no cases are given.
"""
