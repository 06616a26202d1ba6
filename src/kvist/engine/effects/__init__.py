"""All that touches the world outside the log."""
