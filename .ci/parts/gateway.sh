# Real MCP servers to put behind the gateway, and the official conformance
# suite. The suite needs Node 22, which comes from conda-forge unless it is on
# the PATH.

gateway_node() {
	if node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
		command -v node
		return
	fi
	local dir="$CI_CACHE/node22"
	[ -x "$dir/bin/node" ] || micromamba create --yes --quiet --prefix "$dir" --channel conda-forge nodejs=22 >&2 ||
		{ echo "The MCP conformance suite needs Node 22: install it, or micromamba." >&2; return 1; }
	echo "$dir/bin/node"
}

gateway_packages() {
	local dir="$CI_CACHE/mcp-node"
	if [ "$(cat "$dir/installed" 2>/dev/null)" != "$*" ]; then
		npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts --prefix "$dir" "$@" >&2 || return
		echo "$*" >"$dir/installed"
	fi
	echo "$dir/node_modules/.bin"
}

PERCH_TEST_NODE="$(gateway_node)"
PERCH_TEST_MCP_BIN="$(gateway_packages @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/server-everything@2026.8.31)"
PERCH_TEST_MCP_REFERENCE="$CI_CACHE/mcp-reference"
go build -o "$PERCH_TEST_MCP_REFERENCE" github.com/modelcontextprotocol/go-sdk/conformance/everything-server
export PERCH_TEST_NODE PERCH_TEST_MCP_BIN PERCH_TEST_MCP_REFERENCE
