"""Entries, the state that they fold into, and the deciders. All of it is pure."""
