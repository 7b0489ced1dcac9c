package connector

import (
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// noteUnconnected finds the servers that Perch lists only a way to connect to.
func (c *connector) noteUnconnected(tools []mcp.Object) {
	for _, t := range tools {
		name := t.Text("name")
		if server, prefixed := mcp.ServerOf(name); prefixed && name == mcp.Prefixed(server, gateway.ConnectTool) {
			c.unconnected.Store(server, true)
		}
	}
}

// noticeConnection has the client list again once such a server answers a call.
// Perch itself can send no notification.
func (c *connector) noticeConnection(call mcp.Message, result mcp.Object) {
	if result.Flag("isError") || mcp.NeedsInput(result) {
		return
	}
	if _, waited := c.unconnected.LoadAndDelete(serverOfCall(call)); waited {
		c.listsChanged()
	}
}
