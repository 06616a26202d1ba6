"""Models behind an HTTP API, on the providers' own SDKs."""
