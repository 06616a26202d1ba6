"""Long-term memory: what agents save for later sessions, and the search for it."""
