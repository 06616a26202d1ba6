"""An agent that mends failing tests in the working folder. README.md shows how to run it."""

from kvist import Agent, Budget, Environment

coder = Agent(
    "coder",
    "You mend the Python project in the working folder. "
    "Run its tests with `python3 -B -m unittest`, read the code that fails, and write the whole "
    "file back with the smallest change that mends it. Never change a test. "
    "Run the tests again, and when they pass, say in one sentence what was wrong.",
    tools=["list_files", "search_files", "read_file", "write_file", "bash"],
    budget=Budget(calls=20),
)

env = Environment([coder])
