# Fresh copies of real coding clients, which tests run only in a network
# namespace with loopback alone, and the TypeScript MCP SDK's client.

coding_modules="$(install_npm coding @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4)"
PERCH_TEST_NODE="$(install_node)"
# No package's script is run, so Claude Code's program is still in its platform's package.
PERCH_TEST_CLAUDE="$coding_modules/@anthropic-ai/claude-code-$("$PERCH_TEST_NODE" -p 'process.platform + "-" + process.arch')/claude"
PERCH_TEST_CODEX="$coding_modules/.bin/codex"
PERCH_TEST_MCP_CLIENT="$(install_npm mcp-client @modelcontextprotocol/client@2.6.0)"
export PERCH_TEST_NODE PERCH_TEST_CLAUDE PERCH_TEST_CODEX PERCH_TEST_MCP_CLIENT
