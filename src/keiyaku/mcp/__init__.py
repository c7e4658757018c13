"""The MCP face: the table of operations, served as tools."""
