"""The MCP server, through which an agent reads its own past."""
