# Fresh copies of real coding clients, which tests run only in a network
# namespace with loopback alone, and the TypeScript MCP SDK's client.

coding_modules="$(install_npm coding @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4)"
PERCH_TEST_NODE="$(install_node)"
# No package's script is run, so native programs are still in their platforms' packages.
coding_platform="$("$PERCH_TEST_NODE" -p 'process.platform + "-" + process.arch')"
PERCH_TEST_CLAUDE="$coding_modules/@anthropic-ai/claude-code-$coding_platform/claude"
PERCH_TEST_CODEX="$coding_modules/.bin/codex"
PERCH_TEST_COPILOT="$(install_npm copilot-cli @github/copilot@1.0.102)/@github/copilot-$coding_platform/copilot"
PERCH_TEST_GEMINI="$(install_npm gemini-cli @google/gemini-cli@0.72.0)/.bin/gemini"
PERCH_TEST_OPENCODE="$(install_npm opencode opencode-ai@1.19.5)/opencode-$coding_platform/bin/opencode"
PERCH_TEST_MCP_CLIENT="$(install_npm mcp-client @modelcontextprotocol/client@2.6.0)"
export PERCH_TEST_NODE PERCH_TEST_CLAUDE PERCH_TEST_CODEX PERCH_TEST_COPILOT PERCH_TEST_GEMINI PERCH_TEST_OPENCODE PERCH_TEST_MCP_CLIENT
