# The official TypeScript SDK, for a server behind its own authorization. It runs on
# PERCH_TEST_NODE, and its Python counterpart on PERCH_TEST_PYTHON.

PERCH_TEST_MCP_SDK="$(install_npm mcp-sdk @modelcontextprotocol/sdk@1.32.3 express@5.3.0)"
export PERCH_TEST_MCP_SDK
