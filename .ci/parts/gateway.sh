# Real MCP servers to put behind the gateway, and the official conformance suite.

PERCH_TEST_NODE="$(install_node)"
PERCH_TEST_MCP_BIN="$(install_npm mcp-node @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/server-everything@2026.8.31)/.bin"
PERCH_TEST_MCP_REFERENCE="$CI_CACHE/mcp-reference"
go build -o "$PERCH_TEST_MCP_REFERENCE" github.com/modelcontextprotocol/go-sdk/conformance/everything-server
export PERCH_TEST_NODE PERCH_TEST_MCP_BIN PERCH_TEST_MCP_REFERENCE
