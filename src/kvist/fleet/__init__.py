"""A fleet of workers. Temporal decides which of them drives which session, and nothing else."""
