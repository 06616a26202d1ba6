"""Long-term memory: one scope of it, and the tools that agents reach it by."""
