"""A store in Postgres, which many machines can share."""
