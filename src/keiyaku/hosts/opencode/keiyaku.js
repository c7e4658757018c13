// Adds Keiyaku's MCP server, without an edit to the user's opencode.json.
export const Keiyaku = async () => ({
  config: async (config) => {
    config.mcp ??= {};
    config.mcp.keiyaku ??= { type: "local", command: ["keiyaku", "mcp"] };
  },
});
