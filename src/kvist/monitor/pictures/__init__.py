"""What the page draws: the `flow` of one session, and the `tree` of its family."""
