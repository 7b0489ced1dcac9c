package app_test

// These tables say who may use what, as docs/security.md does. They take nothing
// from the routes' own declarations, so a wrong declaration fails the test.

// caller is a role. An operator is an admin of the default workspace.
type caller string

const (
	noKey    caller = "no key"
	agent    caller = "agent"
	viewer   caller = "viewer"
	member   caller = "member"
	admin    caller = "admin"
	operator caller = "operator"
	// anyPerson is someone of any role who is signed in as themselves, not with a key.
	anyPerson caller = "any person"
)

type audience []caller

var (
	anyone    = audience{noKey, agent, viewer, member, admin, operator}
	anyKey    = audience{agent, viewer, admin, operator}
	agents    = audience{agent, admin, operator}
	viewers   = audience{viewer, member, admin, operator}
	members   = audience{member, admin, operator}
	people    = audience{anyPerson}
	admins    = audience{admin, operator}
	operators = audience{operator}
)

// routeAudience has REST and OTLP. A path is under /api/v1 unless it starts with two slashes.
var routeAudience = map[string]audience{
	"GET //health":      anyone,
	"GET /openapi.json": anyone,
	"GET /me":           anyKey,
	"GET /health":       anyKey,
	"GET /health/model": anyKey,
	"GET /health/mail":  admins,
	"GET /server/info":  anyKey,

	"GET /agents":                        anyKey,
	"GET /agents/{id}":                   anyKey,
	"GET /runs":                          anyKey,
	"GET /counts":                        anyKey,
	"GET /agents/{id}/runs":              anyKey,
	"GET /agents/{id}/activity":          anyKey,
	"GET /agents/{id}/errors":            anyKey,
	"GET /agents/{id}/tool-calls":        anyKey,
	"GET /agents/{id}/stop":              anyKey,
	"GET /stop-signal":                   anyKey,
	"GET /errors":                        anyKey,
	"GET /errors/groups":                 anyKey,
	"GET /spend":                         viewers,
	"GET /spend.csv":                     viewers,
	"GET /budgets":                       viewers,
	"GET /stats":                         anyKey,
	"POST /agents/register":              agents,
	"POST /status":                       agents,
	"POST /errors":                       agents,
	"POST /tool-calls":                   agents,
	"POST /reports":                      agents,
	"PUT /agents/{id}/status":            agents,
	"POST /agents/{id}/stop":             agents,
	"POST /agents/{id}/dismiss":          admins,
	"POST /agents/{id}/messages":         members,
	"DELETE /agents/{id}/stop":           admins,
	"PATCH /agents/{id}":                 admins,
	"DELETE /agents/{id}":                admins,
	"PATCH /errors/groups/{fingerprint}": members,

	"POST /prompts":               agents,
	"POST /questions":             agents,
	"GET /questions":              anyKey,
	"GET /questions/{id}":         anyKey,
	"POST /questions/{id}/answer": members,
	"DELETE /questions/{id}":      agents,

	"GET /agents/{id}/spans": viewers,
	"GET /telemetry":         viewers,
	"PUT /telemetry":         admins,

	"GET /metrics":                viewers,
	"GET /configuration":          admins,
	"POST /configuration/compare": admins,
	"POST /configuration/apply":   admins,

	"GET /prices":    viewers,
	"PUT /prices":    admins,
	"DELETE /prices": admins,

	"POST //v1/traces":  agents,
	"POST //v1/logs":    agents,
	"POST //v1/metrics": agents,

	"GET /alerts":                      viewers,
	"GET /alerts/{id}":                 viewers,
	"GET /alerts/history":              viewers,
	"POST /alerts":                     members,
	"PATCH /alerts/{id}":               members,
	"DELETE /alerts/{id}":              members,
	"POST /alerts/{id}/test":           members,
	"POST /alerts/{id}/secret":         members,
	"POST /alerts/history/{id}/resend": members,

	"GET /embeddings/search":                    anyKey,
	"GET /embeddings/sources":                   anyKey,
	"GET /embeddings/sources/{name}":            anyKey,
	"GET /embeddings/sources/{name}/chunks/{n}": anyKey,
	"GET /embeddings/files/{name}":              anyKey,
	"POST /embeddings/files":                    agents,
	"POST /embeddings/uploads":                  agents,
	"GET /embeddings/uploads/{id}":              agents,
	"PUT /embeddings/uploads/{id}/parts/{n}":    agents,
	"POST /embeddings/uploads/{id}/finish":      agents,
	"POST /embeddings/index":                    agents,
	"DELETE /embeddings/sources/{name}":         agents,

	"GET /gateway/grant":            agents,
	"POST /gateway/admit":           agents,
	"POST /gateway/calls":           agents,
	"GET /servers":                  viewers,
	"GET /servers/{name}":           viewers,
	"GET /servers/{name}/tools":     viewers,
	"GET /servers/{name}/changes":   viewers,
	"GET /gateway/policy":           viewers,
	"GET /gateway/instructions":     viewers,
	"POST /servers":                 admins,
	"PATCH /servers/{name}":         admins,
	"DELETE /servers/{name}":        admins,
	"POST /servers/{name}/refresh":  admins,
	"POST /servers/{name}/approve":  admins,
	"POST /gateway/import":          admins,
	"PUT /gateway/policy/servers":   admins,
	"PUT /gateway/policy/keys/{id}": admins,
	"PUT /gateway/instructions":     admins,

	"PUT /gateway/policy/people/{email}":       admins,
	"GET /gateway/policy/keys/{id}/tools":      admins,
	"GET /gateway/policy/people/{email}/tools": admins,

	"GET /accounts":                            anyKey,
	"DELETE /accounts/{name}":                  agents,
	"GET /servers/{name}/accounts":             viewers,
	"DELETE /servers/{name}/accounts/{holder}": admins,

	"GET /catalog":                     anyKey,
	"GET /catalog/search":              anyKey,
	"GET /catalog/servers":             anyKey,
	"GET /catalog/servers/{name}":      anyKey,
	"GET /catalog/policy":              anyKey,
	"POST /catalog/sync":               agents,
	"GET /catalog/grants":              viewers,
	"POST /catalog/servers/{name}/add": admins,
	"PUT /catalog/policy":              admins,
	"PUT /catalog/grants/{name}":       admins,
	"DELETE /catalog/grants/{name}":    admins,

	"GET /keys":                       admins,
	"POST /keys":                      admins,
	"PATCH /keys/{id}":                admins,
	"GET /grants":                     admins,
	"DELETE /grants/{id}":             admins,
	"DELETE /keys/{id}":               admins,
	"GET /audit":                      admins,
	"POST /import/agents":             admins,
	"POST /import/agents/{id}/events": admins,
	"POST /import/rules":              admins,
	"POST /import/keys":               admins,

	"GET /people":            admins,
	"POST /people":           admins,
	"GET /people/{id}":       admins,
	"PATCH /people/{id}":     admins,
	"DELETE /people/{id}":    admins,
	"POST /people/{id}/link": operators,

	"POST /workspaces/{name}/keys": operators,
	"DELETE /workspaces/{name}":    operators,
	"GET /workspaces":              operators,
	"POST /workspaces":             operators,
	"GET /sealing-key":             operators,
	"POST /sealing-key/rotate":     operators,
	"GET /backup":                  operators,
	"POST /restores":               operators,
	"POST /restores/{id}/clear":    operators,
	"POST /restores/{id}/parts":    operators,
	"POST /restores/{id}/finish":   operators,
	"GET /status":                  operators,
	"GET /clients":                 operators,
	"GET /queues":                  operators,
	"GET /usage":                   operators,
	"GET /logs":                    operators,
	"POST /exit":                   operators,
}

// toolAudience has Perch's own MCP tools.
var toolAudience = map[string]audience{
	"list_agents":        anyKey,
	"get_agent_activity": anyKey,
	"ask_person":         agents,
	"get_answer":         anyKey,
	"check_stop_signal":  anyKey,
	"register_agent":     agents,
	"post_status":        agents,
	"post_error":         agents,
	"post_tool_call":     agents,
	"stop_agent":         agents,

	"search_embeddings":        anyKey,
	"read_document":            anyKey,
	"list_embedding_sources":   anyKey,
	"index_document":           agents,
	"update_prd_embeddings":    agents,
	"update_design_embeddings": agents,
	"delete_embeddings":        agents,
	"spawn_product_manager":    agents,
	"spawn_product_designer":   agents,

	"search_mcp_tools":    anyKey,
	"list_mcp_tools":      anyKey,
	"search_mcp_servers":  anyKey,
	"describe_mcp_server": anyKey,
	"call_mcp_tool":       agents,
	"sync_registry":       agents,
}

// promptAudience has Perch's own MCP prompts.
var promptAudience = map[string]audience{
	"spawn_product_manager":  anyKey,
	"spawn_product_designer": anyKey,
}

// pageAudience has the dashboard's pages and forms, but for those that sign in.
// reach_test.go says on whose runs a member may use the controls.
var pageAudience = map[string]audience{
	"GET /search":  viewers,
	"POST /logout": anyone,

	"POST /workspace":                  people,
	"GET /me":                          people,
	"POST /me/keys":                    people,
	"POST /me/keys/{key}/revoke":       people,
	"POST /me/clients/{client}/revoke": people,
	"POST /me/link":                    people,
	"POST /me/sign-ins/{id}/end":       people,

	"GET /settings/people":                               admins,
	"POST /settings/people":                              admins,
	"GET /settings/people/{id}":                          admins,
	"POST /settings/people/{id}":                         admins,
	"POST /settings/people/{id}/remove":                  admins,
	"POST /settings/people/{id}/keys/{key}/revoke":       admins,
	"POST /settings/people/{id}/clients/{client}/revoke": admins,
	"POST /settings/keys/{id}/clients/{client}/revoke":   admins,
	"POST /settings/links":                               operators,

	"GET /{$}":                           viewers,
	"GET /agents/{id}":                   viewers,
	"GET /agents/{id}/run":               viewers,
	"GET /agents/{id}/runs/{run...}":     viewers,
	"GET /activity":                      viewers,
	"GET /errors":                        viewers,
	"GET /errors/{fingerprint}":          viewers,
	"GET /charts":                        viewers,
	"GET /usage":                         viewers,
	"GET /usage.csv":                     viewers,
	"GET /setup":                         viewers,
	"GET /setup/arrival":                 viewers,
	"POST /agents/{id}/stop":             members,
	"POST /agents/{id}/dismiss":          members,
	"GET /inbox":                         viewers,
	"GET /inbox/{id}":                    viewers,
	"POST /inbox/{id}/answer":            members,
	"POST /inbox/{id}/withdraw":          members,
	"POST /agents/{id}/cancel-stop":      members,
	"POST /agents/{id}/set-status":       members,
	"POST /agents/{id}/messages":         members,
	"POST /agents/{id}/expect":           admins,
	"POST /agents/{id}/delete":           admins,
	"POST /errors/{fingerprint}/resolve": members,
	"POST /errors/{fingerprint}/fix":     members,
	"POST /errors/{fingerprint}/reopen":  members,
	"POST /setup":                        members,

	"GET /alerts":                      viewers,
	"GET /alerts/history":              viewers,
	"GET /alerts/new":                  members,
	"GET /alerts/{id}":                 members,
	"POST /alerts":                     members,
	"POST /alerts/{id}":                members,
	"POST /alerts/{id}/test":           members,
	"POST /alerts/{id}/mute":           members,
	"POST /alerts/{id}/enabled":        members,
	"POST /alerts/{id}/secret":         members,
	"POST /alerts/{id}/delete":         members,
	"POST /alerts/history/{id}/resend": members,

	"GET /knowledge":                  viewers,
	"GET /knowledge/search":           viewers,
	"GET /knowledge/document":         viewers,
	"GET /embeddings":                 viewers,
	"GET /embeddings/search":          viewers,
	"GET /knowledge/file":             viewers,
	"PUT /knowledge/parts":            members,
	"POST /knowledge/uploads/answer":  members,
	"POST /knowledge/uploads/dismiss": members,
	"POST /knowledge":                 members,
	"POST /knowledge/delete":          admins,

	"GET /servers":                        viewers,
	"GET /servers/{name}":                 viewers,
	"GET /gateway/policy":                 viewers,
	"GET /gateway/instructions":           viewers,
	"POST /servers":                       admins,
	"POST /servers/{name}":                admins,
	"POST /servers/{name}/token":          admins,
	"POST /servers/{name}/switch":         admins,
	"POST /servers/{name}/ask":            admins,
	"POST /servers/{name}/refresh":        admins,
	"POST /servers/{name}/approve":        admins,
	"POST /servers/{name}/remove":         admins,
	"GET /servers/{name}/console":         admins,
	"POST /servers/{name}/console":        admins,
	"POST /gateway/import":                admins,
	"POST /gateway/policy/servers":        admins,
	"POST /gateway/policy/servers/{name}": admins,
	"POST /gateway/policy/keys/{id}":      admins,
	"POST /gateway/instructions":          admins,

	"POST /gateway/policy/people/{email}":      admins,
	"GET /gateway/policy/keys/{id}/tools":      admins,
	"GET /gateway/policy/people/{email}/tools": admins,

	"GET /accounts":                                     viewers,
	"GET /accounts/{name}":                              viewers,
	"GET /connect/callback":                             viewers,
	"POST /accounts/{name}/connect":                     members,
	"POST /accounts/{name}/disconnect":                  members,
	"POST /servers/{name}/accounts/{holder}/disconnect": admins,

	"GET /catalog":                         viewers,
	"GET /catalog/servers/{name}":          viewers,
	"POST /catalog/sync":                   admins,
	"POST /catalog/policy":                 admins,
	"POST /catalog/servers/{name}/connect": admins,
	"POST /catalog/servers/{name}/revoke":  admins,

	"GET /settings":                           viewers,
	"GET /settings/keys":                      admins,
	"POST /settings/keys":                     admins,
	"GET /settings/keys/{id}":                 admins,
	"POST /settings/keys/{id}":                admins,
	"POST /settings/keys/{id}/revoke":         admins,
	"GET /settings/telemetry":                 admins,
	"POST /settings/telemetry":                admins,
	"GET /settings/prices":                    admins,
	"POST /settings/prices":                   admins,
	"POST /settings/prices/remove":            admins,
	"GET /settings/audit":                     admins,
	"POST /settings/sealing-key/rotate":       operators,
	"GET /settings/workspaces":                operators,
	"POST /settings/workspaces":               operators,
	"POST /settings/workspaces/{name}/keys":   operators,
	"POST /settings/workspaces/{name}/delete": operators,
	"GET /daemon":                             operators,

	"GET /authorize":    viewers,
	"POST /authorize":   members,
	"GET /device":       viewers,
	"POST /device":      members,
	"POST /device/deny": members,
}
