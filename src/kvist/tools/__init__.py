"""Tools: how a function becomes one, and those that come with Kvist."""
