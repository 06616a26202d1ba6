"""The tools of an MCP server. Only `connection` and `transports` import the SDK."""
