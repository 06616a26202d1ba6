"""The driver that acts on what the core decides, and the sessions around it."""
