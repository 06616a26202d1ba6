"""An app as an MCP server: what it `offers`, the `desk` that runs calls, and the `wire`."""
