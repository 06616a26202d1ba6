"""The client for Model Context Protocol servers. Start at `toolset`, which has `MCPServer`.

Only `connection` imports the SDK, and it is itself imported on first use.
"""
