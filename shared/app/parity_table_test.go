package app_test

// What operations ignore in the records that they compare.
const (
	// stopWording is what MCPolly's wire format has each face say of who asked for a stop.
	stopWording = `"alias":"\w+",|Stop requested (by \w+|via MCP)`
	// newLink is what comes of the random parts of an invitation or a sign-in link.
	newLink = `(INVITATION|LINK)#\w+|"invitation_hash":"\w+"`
	// newKey is what comes of a key's random text.
	newKey = `#[0-9a-f]{16,}|"(hash|suffix)":"[^"]+"`
	// newRunAndDuration is the hash of a run's random id, and how long a call took.
	newRunAndDuration = `[\w-]{22} |"ms":\d+,|"bins":\{[^}]*\}`
)

// oneFaceOnly lists the changes that no other face offers.
var oneFaceOnly = map[face][]string{
	restFace: {
		"POST /prompts", // only a hook sends one
		"POST /gateway/admit", "POST /gateway/calls", "POST /exit",
		"POST /configuration/compare", "POST /configuration/apply",
		"POST /import/agents", "POST /import/agents/{id}/events", "POST /import/rules", "POST /import/keys",
		"POST /embeddings/uploads", "PUT /embeddings/uploads/{id}/parts/{n}", "POST /embeddings/uploads/{id}/finish",
		"POST /restores", "POST /restores/{id}/clear", "POST /restores/{id}/parts", "POST /restores/{id}/finish",
	},
	mcpFace: {"spawn_product_manager", "spawn_product_designer"},
	dashboardFace: {"PUT /knowledge/parts", "POST /knowledge/uploads/answer", "POST /knowledge/uploads/dismiss",
		"POST /logout", "POST /workspace", "POST /me/keys", "POST /me/keys/{key}/revoke", "POST /me/link",
		"POST /me/clients/{client}/revoke", "POST /authorize", "POST /device", "POST /device/deny", "POST /accounts/{name}/connect",
		"POST /me/sign-ins/{id}/end"},
}

// operations are done on what newSeed makes.
var operations = []operation{
	// Questions
	{
		name: "ask a question",
		requests: []request{
			viaREST("POST /questions", `{"agent_id":"$agent","run_id":"a","question":"Which file?","choices":["a","b"],"expires_in_seconds":60}`),
			viaMCP("ask_person", `{"agent_id":"$agent","run_id":"a","question":"Which file?","choices":["a","b"],"expires_in_seconds":60,"wait_seconds":0}`),
		},
		stores: "Which file?",
		audits: "asked etl, run a: Which file?",
	},
	{
		name: "answer a question",
		requests: []request{
			viaREST("POST /questions/{id}/answer", `{"answer":"later"}`),
			viaForm("POST /inbox/{id}/answer", "choice=1"),
		},
		target: "$question",
		stores: `"answer":"later"`,
		audits: "answered asker, run q: When?",
	},
	{
		name: "answer with what is no choice",
		requests: []request{
			viaREST("POST /questions/{id}/answer", `{"answer":"never"}`),
			viaForm("POST /inbox/{id}/answer", "answer=never"),
		},
		target:  "$question",
		refuses: "must be one of the choices",
	},
	{
		name:     "withdraw a question",
		requests: []request{viaREST("DELETE /questions/{id}", ""), viaForm("POST /inbox/{id}/withdraw", "")},
		target:   "$question",
		stores:   "ana dismissed it",
		audits:   "withdrew the question of asker, run q: When?",
	},
	{
		name: "ask for a stopped run",
		requests: []request{
			viaREST("POST /questions", `{"agent_id":"$agent","run_id":"b","question":"Which file?"}`),
			viaMCP("ask_person", `{"agent_id":"$agent","run_id":"b","question":"Which file?"}`),
		},
		refuses: "This run was stopped",
	},

	// Reports
	{
		name: "register",
		requests: []request{
			viaREST("POST /agents/register", `{"name":"nightly","description":"Builds","expect_within_seconds":60,"schedule":"@daily","timezone":"Europe/Paris","grace_seconds":30}`),
			viaMCP("register_agent", `{"name":"nightly","description":"Builds","expect_within_seconds":60,"schedule":"@daily","timezone":"Europe/Paris","grace_seconds":30}`),
		},
		stores: "Europe/Paris",
	},
	{
		name: "register with no name",
		requests: []request{
			viaREST("POST /agents/register", `{"name":" "}`),
			viaMCP("register_agent", `{"name":" "}`),
		},
		refuses: "Agent name is required",
	},
	{
		name: "register with a bad schedule",
		requests: []request{
			viaREST("POST /agents/register", `{"name":"etl","schedule":"daily"}`),
			viaMCP("register_agent", `{"name":"etl","schedule":"daily"}`),
			viaForm("POST /agents/{id}/expect", "schedule=daily"),
		},
		refuses: "schedule is not a cron line",
	},
	{
		name: "post a status",
		requests: []request{
			viaREST("POST /status", `{"agent_id":"$agent","run_id":"a","state":"waiting","message":"Which file?","expect_within_seconds":60,"metadata":{"rows":12},"usage":{"model":"m","input_tokens":7,"cost_usd":0.5}}`),
			viaMCP("post_status", `{"agent_id":"$agent","run_id":"a","state":"waiting","message":"Which file?","expect_within_seconds":60,"metadata":{"rows":12},"usage":{"model":"m","input_tokens":7,"cost_usd":0.5}}`),
			viaREST("POST /reports", `{"reports":[{"kind":"status","agent_id":"$agent","run_id":"a","state":"waiting","message":"Which file?","expect_within_seconds":60,"metadata":{"rows":12},"usage":{"model":"m","input_tokens":7,"cost_usd":0.5}}]}`),
		},
		stores: "Which file?",
	},
	{
		name: "answer a stop",
		requests: []request{
			viaREST("POST /status", `{"agent_id":"$agent","run_id":"b","state":"stopped"}`),
			viaMCP("post_status", `{"agent_id":"$agent","run_id":"b","state":"stopped"}`),
		},
		stores: "acknowledged",
	},
	{
		name: "post an unknown state",
		requests: []request{
			viaREST("POST /status", `{"agent_id":"$agent","state":"busy"}`),
			viaMCP("post_status", `{"agent_id":"$agent","state":"busy"}`),
			viaForm("POST /agents/{id}/set-status", "state=busy"),
		},
		refuses: "Invalid state 'busy'",
	},
	{
		name: "post for an unknown agent",
		requests: []request{
			viaREST("POST /status", `{"agent_id":"nobody","state":"running"}`),
			viaMCP("post_status", `{"agent_id":"nobody","state":"running"}`),
		},
		refuses: "Agent not found",
	},
	{
		name: "post an error",
		requests: []request{
			viaREST("POST /errors", `{"agent_id":"$agent","run_id":"a","message":"password=hunter2hunter2 failed","severity":"critical","stack_trace":"at main","expect_within_seconds":60}`),
			viaMCP("post_error", `{"agent_id":"$agent","run_id":"a","message":"password=hunter2hunter2 failed","severity":"critical","stack_trace":"at main","expect_within_seconds":60}`),
		},
		stores: "[redacted]",
	},
	{
		name: "post a blank error",
		requests: []request{
			viaREST("POST /errors", `{"agent_id":"$agent","message":" "}`),
			viaMCP("post_error", `{"agent_id":"$agent","message":" "}`),
		},
		refuses: "Error message is required",
	},
	{
		name: "post a tool call",
		requests: []request{
			viaREST("POST /tool-calls", `{"agent_id":"$agent","run_id":"a","tool_name":"query","input_summary":"sales","output_summary":"3 rows","duration_ms":40,"status":"timeout","parent_span_id":"p"}`),
			viaMCP("post_tool_call", `{"agent_id":"$agent","run_id":"a","tool_name":"query","input_summary":"sales","output_summary":"3 rows","duration_ms":40,"status":"timeout","parent_span_id":"p"}`),
		},
		stores: "3 rows",
	},
	{
		name: "post a call of no tool",
		requests: []request{
			viaREST("POST /tool-calls", `{"agent_id":"$agent","tool_name":" "}`),
			viaMCP("post_tool_call", `{"agent_id":"$agent","tool_name":" "}`),
		},
		refuses: "tool_name is required",
	},

	// Controls
	{
		name: "stop a run",
		requests: []request{
			viaREST("POST /agents/{id}/stop", `{"run_id":"a","reason":"wrong branch"}`),
			viaMCP("stop_agent", `{"agent_id":"$agent","run_id":"a","reason":"wrong branch"}`),
			viaForm("POST /agents/{id}/stop", "run_id=a&reason=wrong branch"),
		},
		stores: `"by":"ana","by_id":"$ana"`,
		audits: "requested a stop of etl (run a)",
		ignore: stopWording,
	},
	{
		name: "stop every run",
		requests: []request{
			viaREST("POST /agents/{id}/stop", `{"reason":"wrong branch"}`),
			viaMCP("stop_agent", `{"agent_id":"$agent","reason":"wrong branch"}`),
			viaForm("POST /agents/{id}/stop", "run_id=&reason=wrong branch"),
		},
		stores: `"by":"ana","by_id":"$ana"`,
		audits: "requested a stop of etl",
		ignore: stopWording,
	},
	{
		name: "stop a run twice",
		requests: []request{
			viaREST("POST /agents/{id}/stop", `{"run_id":"b","reason":"wrong branch"}`),
			viaMCP("stop_agent", `{"agent_id":"$agent","run_id":"b","reason":"wrong branch"}`),
			viaForm("POST /agents/{id}/stop", "run_id=b&reason=wrong branch"),
		},
		refuses: "already has a pending stop request",
	},
	{
		name: "stop an unknown run",
		requests: []request{
			viaREST("POST /agents/{id}/stop", `{"run_id":"never","reason":"wrong branch"}`),
			viaMCP("stop_agent", `{"agent_id":"$agent","run_id":"never","reason":"wrong branch"}`),
			viaForm("POST /agents/{id}/stop", "run_id=never&reason=wrong branch"),
		},
		refuses: "Run not found",
	},
	{
		name: "cancel a stop",
		requests: []request{
			viaREST("DELETE /agents/{id}/stop", `?run_id=b`),
			viaForm("POST /agents/{id}/cancel-stop", "run_id=b"),
		},
		stores: `"cancelled"`,
		audits: "cancelled the stop of etl (run b)",
	},
	{
		name: "dismiss a run",
		requests: []request{
			viaREST("POST /agents/{id}/dismiss", `{"run_id":"c"}`),
			viaForm("POST /agents/{id}/dismiss", "run_id=c"),
		},
		stores: `"dismissed"`,
		audits: "dismissed etl (run c)",
	},
	{
		name: "dismiss an unknown run",
		requests: []request{
			viaREST("POST /agents/{id}/dismiss", `{"run_id":"never"}`),
			viaForm("POST /agents/{id}/dismiss", "run_id=never"),
		},
		refuses: "Run not found",
	},
	{
		name: "send a run a message",
		requests: []request{
			viaREST("POST /agents/{id}/messages", `{"run_id":"a","text":"Use the staging database"}`),
			viaForm("POST /agents/{id}/messages", "run_id=a&text=Use the staging database"),
		},
		stores: `"Use the staging database"`,
		audits: "sent a message to etl (run a)",
	},
	{
		name: "cancel no stop",
		requests: []request{
			viaREST("DELETE /agents/{id}/stop", `?run_id=a`),
			viaForm("POST /agents/{id}/cancel-stop", "run_id=a"),
		},
		refuses: "No pending stop request found",
	},
	{
		name: "set a status",
		requests: []request{
			viaREST("PUT /agents/{id}/status", `{"run_id":"a","state":"paused","message":"lunch"}`),
			viaForm("POST /agents/{id}/set-status", "run_id=a&state=paused&message=lunch"),
		},
		stores: "Status manually set to paused: lunch",
		audits: "set the status of etl (run a)",
	},
	{
		name: "set a deadline and a schedule",
		requests: []request{
			viaREST("PATCH /agents/{id}", `{"expect_within_seconds":120,"schedule":"@daily","timezone":"Europe/Paris","grace_seconds":30}`),
			viaForm("POST /agents/{id}/expect", "expect_within_seconds=2m&schedule=@daily&timezone=Europe/Paris&grace_seconds=30s"),
		},
		stores: "Europe/Paris",
		audits: "changed the deadline or schedule of agent etl",
	},
	{
		name: "delete an agent",
		requests: []request{
			viaREST("DELETE /agents/{id}", ""),
			viaForm("POST /agents/{id}/delete", ""),
		},
		stores: "deleted",
		audits: "deleted agent etl",
	},
	{
		name: "delete an unknown agent",
		requests: []request{
			viaREST("DELETE /agents/{id}", ""),
			viaForm("POST /agents/{id}/delete", ""),
		},
		target:  "nobody",
		refuses: "Agent not found",
	},
	{
		name: "resolve an error with a fix",
		requests: []request{
			viaREST("PATCH /errors/groups/{fingerprint}", `{"resolved":true,"fix":"Load the table first.\nThen retry."}`),
			viaForm("POST /errors/{fingerprint}/resolve", "fix=Load+the+table+first.%0D%0AThen+retry."),
		},
		target: "$open",
		stores: "Load the table first.",
		audits: "resolved error group $open",
	},
	{
		name: "give an error a fix",
		requests: []request{
			viaREST("PATCH /errors/groups/{fingerprint}", `{"fix":"Load the table first."}`),
			viaForm("POST /errors/{fingerprint}/fix", "fix=Load+the+table+first."),
		},
		target: "$open",
		stores: "Load the table first.",
		audits: "changed the fix of error group $open",
	},
	{
		name: "resolve an error",
		requests: []request{
			viaREST("PATCH /errors/groups/{fingerprint}", `{"resolved":true}`),
			viaForm("POST /errors/{fingerprint}/resolve", ""),
		},
		target: "$open",
		stores: "no rows",
		audits: "resolved error group $open",
	},
	{
		name: "reopen an error",
		requests: []request{
			viaREST("PATCH /errors/groups/{fingerprint}", `{"resolved":false}`),
			viaForm("POST /errors/{fingerprint}/reopen", ""),
		},
		target: "$resolved",
		stores: "slow disk",
		audits: "reopened error group $resolved",
	},
	{
		name: "resolve an unknown error",
		requests: []request{
			viaREST("PATCH /errors/groups/{fingerprint}", `{"resolved":true}`),
			viaForm("POST /errors/{fingerprint}/resolve", ""),
		},
		target:  "0123",
		refuses: "not found",
	},

	// Alerts
	{
		name: "create a rule",
		requests: []request{
			viaREST("POST /alerts", `{"name":"quiet","condition":"agent_silent","channel_type":"generic","webhook_url":"$webhook","agent_pattern":"etl-*","silence_minutes":9,"include_interactive":true}`),
			viaForm("POST /alerts", "name=quiet&condition=agent_silent&channel_type=generic&webhook_url=$webhook&agent_pattern=etl-*&silence_minutes=9&include_interactive=on"),
		},
		stores: "etl-*",
		audits: "created alert rule quiet",
	},
	{
		name: "create a rule with a bad address",
		requests: []request{
			viaREST("POST /alerts", `{"name":"r","condition":"agent_error","channel_type":"generic","webhook_url":"hooks/x"}`),
			viaForm("POST /alerts", "name=r&condition=agent_error&channel_type=generic&webhook_url=hooks/x"),
		},
		refuses: "must start with https://",
	},
	{
		name: "edit a rule",
		requests: []request{
			viaREST("PATCH /alerts/{id}", `{"name":"worst","min_severity":"critical"}`),
			viaForm("POST /alerts/{id}", "name=worst&condition=agent_error&min_severity=critical"),
		},
		stores: "critical",
		audits: "edited alert rule worst",
	},
	{
		name: "mute a rule",
		requests: []request{
			viaREST("PATCH /alerts/{id}", `{"muted_until":"2077-03-01T10:02:01Z"}`),
			viaForm("POST /alerts/{id}/mute", "minutes=60"),
		},
		stores: "10:02:01",
		audits: "muted alert rule errors",
	},
	{
		name: "disable a rule",
		requests: []request{
			viaREST("PATCH /alerts/{id}", `{"enabled":false}`),
			viaForm("POST /alerts/{id}/enabled", "enabled=false"),
		},
		stores: "$rule",
		audits: "disabled alert rule errors",
	},
	{
		name: "test a rule",
		requests: []request{
			viaREST("POST /alerts/{id}/test", ""),
			viaForm("POST /alerts/{id}/test", ""),
		},
	},
	{
		name: "replace a signing secret",
		requests: []request{
			viaREST("POST /alerts/{id}/secret", ""),
			viaForm("POST /alerts/{id}/secret", ""),
		},
		stores: "$rule",
		audits: "replaced the secret of alert rule errors",
	},
	{
		name: "delete a rule",
		requests: []request{
			viaREST("DELETE /alerts/{id}", ""),
			viaForm("POST /alerts/{id}/delete", ""),
		},
		stores: "default#",
		audits: "deleted alert rule errors",
	},
	{
		name: "delete an unknown rule",
		requests: []request{
			viaREST("DELETE /alerts/{id}", ""),
			viaForm("POST /alerts/{id}/delete", ""),
		},
		target:  "nothing",
		refuses: "Alert rule not found",
	},
	{
		name: "send an alert again",
		requests: []request{
			viaREST("POST /alerts/history/{id}/resend", ""),
			viaForm("POST /alerts/history/{id}/resend", ""),
		},
		stores: "no rows",
		audits: "sent an alert again $delivery",
	},

	// Documents
	{
		name: "index a document",
		requests: []request{
			viaREST("POST /embeddings/index", `{"source_type":"doc","source_name":"new.md","content":"Refunds take a week."}`),
			viaMCP("index_document", `{"source_type":"doc","source_name":"new.md","content":"Refunds take a week."}`),
			viaForm("POST /knowledge", "files=new.md&content=Refunds take a week."),
			viaREST("POST /embeddings/files", "?source_name=new.md Refunds take a week."),
		},
		ignore: `"file_name":"new.md",`,
		stores: "new.md",
		audits: "indexed document new.md",
	},
	{
		name: "index the same text again",
		requests: []request{
			viaREST("POST /embeddings/index", `{"source_type":"doc","source_name":"notes.md","content":"Invoices are kept."}`),
			viaMCP("index_document", `{"source_type":"doc","source_name":"notes.md","content":"Invoices are kept."}`),
			viaForm("POST /knowledge", "files=notes.md&content=Invoices are kept."),
		},
	},
	{
		name: "index a document of type prd",
		requests: []request{
			viaREST("POST /embeddings/index", `{"source_type":"prd","source_name":"checkout","content":"Pay by card."}`),
			viaMCP("update_prd_embeddings", `{"document_name":"checkout","content":"Pay by card."}`),
		},
		stores: `"prd"`,
		audits: "indexed document checkout",
	},
	{
		name: "index a document of type design",
		requests: []request{
			viaREST("POST /embeddings/index", `{"source_type":"design","source_name":"checkout","content":"Pay by card."}`),
			viaMCP("update_design_embeddings", `{"document_name":"checkout","content":"Pay by card."}`),
		},
		stores: `"design"`,
		audits: "indexed document checkout",
	},
	{
		name: "index what is not text",
		requests: []request{
			viaREST("POST /embeddings/index", `{"source_type":"doc","source_name":"logo.md","content":"\u0000\u0001PNG"}`),
			viaMCP("index_document", `{"source_type":"doc","source_name":"logo.md","content":"\u0000\u0001PNG"}`),
			viaForm("POST /knowledge", "files=logo.md&content=%00%01PNG"),
		},
		refuses: "binary",
	},
	{
		name: "delete a document",
		requests: []request{
			viaREST("DELETE /embeddings/sources/{name}", ""),
			viaREST("POST /embeddings/index", `{"source_type":"doc","source_name":"notes.md","content":" "}`),
			viaMCP("delete_embeddings", `{"source_name":"notes.md"}`),
			viaMCP("index_document", `{"source_type":"doc","source_name":"notes.md","content":" "}`),
			viaForm("POST /knowledge/delete", "source_type=doc&source_name=notes.md"),
		},
		stores: "notes.md",
		audits: "deleted document notes.md",
	},
	// MCPolly's delete_embeddings succeeds for a document that does not exist.
	{
		name: "delete an unknown document",
		requests: []request{
			viaREST("DELETE /embeddings/sources/{name}", ""),
			viaForm("POST /knowledge/delete", "source_name=nothing"),
		},
		target:  "nothing",
		refuses: "No embeddings found",
	},

	// The gateway
	{
		name: "add a server",
		requests: []request{
			viaREST("POST /servers", `{"name":"more","url":"$upstream","headers":{"X-Team":"data"},"hold_changes":true}`),
			viaForm("POST /servers", "name=more&url=$upstream&headers=X-Team: data&hold_changes=on"),
		},
		stores: "X-Team",
		audits: "added server more",
	},
	{
		name: "add a server twice",
		requests: []request{
			viaREST("POST /servers", `{"name":"work","url":"$upstream"}`),
			viaForm("POST /servers", "name=work&url=$upstream"),
		},
		refuses: "already",
	},
	{
		name: "import a client's servers",
		requests: []request{
			viaREST("POST /gateway/import", `{"settings":"{\"mcpServers\":{\"more\":{\"url\":\"$upstream\"}}}"}`),
			viaForm("POST /gateway/import", `settings={"mcpServers":{"more":{"url":"$upstream"}}}`),
		},
		stores: "more",
		audits: "added server more",
	},
	{
		name: "edit a server",
		requests: []request{
			viaREST("PATCH /servers/{name}", `{"instructions":"Build first.","hold_changes":true}`),
			viaForm("POST /servers/{name}", "instructions=Build first.&hold_changes=on"),
		},
		stores: "Build first.",
		audits: "edited server work",
	},
	{
		name: "give a server a token",
		requests: []request{
			viaREST("PATCH /servers/{name}", `{"headers":{"Authorization":"Bearer t0ken"}}`),
			viaForm("POST /servers/{name}/token", "token=t0ken"),
		},
		stores: "Bearer t0ken",
		audits: "edited server work",
	},
	{
		name: "disable a server",
		requests: []request{
			viaREST("PATCH /servers/{name}", `{"disabled":true}`),
			viaForm("POST /servers/{name}/switch", "disabled=true"),
		},
		stores: `"disabled":true`,
		audits: "disabled server work",
	},
	{
		name: "refresh a server",
		requests: []request{
			viaREST("POST /servers/{name}/refresh", ""),
			viaForm("POST /servers/{name}/refresh", ""),
		},
		stores: "work",
		audits: "refreshed server work",
	},
	{
		name: "approve a server's changes",
		requests: []request{
			viaREST("POST /servers/{name}/approve", `{"digest":"$digest"}`),
			viaForm("POST /servers/{name}/approve", "digest=$digest"),
		},
		target: "held",
		stores: "held",
		audits: "approved the changes of server held",
	},
	{
		name: "approve other changes",
		requests: []request{
			viaREST("POST /servers/{name}/approve", `{"digest":"stale"}`),
			viaForm("POST /servers/{name}/approve", "digest=stale"),
		},
		target:  "held",
		refuses: "changed",
	},
	{
		name: "remove a server",
		requests: []request{
			viaREST("DELETE /servers/{name}", ""),
			viaForm("POST /servers/{name}/remove", ""),
		},
		stores: "deleted",
		audits: "removed server work",
	},
	{
		name: "remove an unknown server",
		requests: []request{
			viaREST("DELETE /servers/{name}", ""),
			viaForm("POST /servers/{name}/remove", ""),
		},
		target:  "nothing",
		refuses: "nothing",
	},
	{
		name: "choose a server's kind of account",
		requests: []request{
			viaREST("PATCH /servers/{name}", `{"account":"shared","client_id":"perch","scopes":"read write"}`),
			viaForm("POST /servers/{name}", "account=shared&client_id=perch&scopes=read write"),
		},
		stores: "read write",
		audits: "edited server work",
	},
	{
		name: "disconnect an account",
		requests: []request{
			viaREST("DELETE /servers/{name}/accounts/{holder}", ""),
			viaREST("DELETE /accounts/{name}", ""),
			viaForm("POST /servers/{name}/accounts/{holder}/disconnect", ""),
			viaForm("POST /accounts/{name}/disconnect", ""),
		},
		stores: "deleted",
		audits: "disconnected the shared account on server diary",
	},
	{
		name: "filter a server's tools",
		requests: []request{
			viaREST("PUT /gateway/policy/servers", `{"server":"work","allow":["b*"],"deny":["burn"]}`),
			viaForm("POST /gateway/policy/servers", "server=work&allow=b*&deny=burn"),
			viaForm("POST /gateway/policy/servers/{name}", "allow=b*&deny=burn"),
		},
		stores: "burn",
		audits: "set the policy of server work",
	},
	{
		name: "hold a server's tools for the admins",
		requests: []request{
			viaREST("PUT /gateway/policy/servers", `{"server":"work","ask":["build"],"approvers":"admins"}`),
			viaForm("POST /gateway/policy/servers/{name}", "ask=build&approvers=admins"),
		},
		stores: `"approvers":"admins"`,
		audits: "set the policy of server work",
	},
	{
		name: "hold a server's tools unless they are read-only",
		requests: []request{
			viaREST("PUT /gateway/policy/servers", `{"server":"work","ask_unless_read_only":true}`),
			viaForm("POST /gateway/policy/servers/{name}", "ask_unless_read_only=on"),
			viaForm("POST /servers/{name}/ask", "ask_unless_read_only=true"),
		},
		stores: `"ask_unless_read_only":true`,
		audits: "set the policy of server work",
	},
	{
		name: "filter a key's tools",
		requests: []request{
			viaREST("PUT /gateway/policy/keys/{id}", `{"deny":["work__*"]}`),
			viaForm("POST /gateway/policy/keys/{id}", "deny=work__*"),
		},
		stores: "work__*",
		audits: "set the policy of key ci",
	},
	{
		name: "filter a person's tools",
		requests: []request{
			viaREST("PUT /gateway/policy/people/{email}", `{"deny":["work__*"]}`),
			viaForm("POST /gateway/policy/people/{email}", "deny=work__*"),
		},
		target: "filtered@example.com",
		stores: "work__*",
		audits: "set the policy of person filtered@example.com",
	},
	{
		name: "filter by a mistaken name",
		requests: []request{
			viaREST("PUT /gateway/policy/keys/{id}", `{"deny":["work.build"]}`),
			viaForm("POST /gateway/policy/keys/{id}", "deny=work.build"),
		},
		refuses: "work__build",
	},
	{
		name: "keep the content of spans",
		requests: []request{
			viaREST("PUT /telemetry", `{"keep_content":true}`),
			viaForm("POST /settings/telemetry", "keep_content=on"),
		},
		stores: `"keep_content":true`,
		audits: "changed the settings of telemetry",
	},
	{
		name: "set a model's prices",
		requests: []request{
			viaREST("PUT /prices", `{"model":"Ours","input":1.5,"output":6,"cache_read":0}`),
			viaForm("POST /settings/prices", "model=Ours&input=$1.50&output=6&cache_read=0"),
		},
		stores: `"cache_read":0`,
		audits: "set the price of model ours",
	},
	{
		name: "remove a model's prices",
		requests: []request{
			viaREST("DELETE /prices", "?model=tuned"),
			viaForm("POST /settings/prices/remove", "model=tuned"),
		},
		stores: "PRICES",
		audits: "removed the price of model tuned",
	},
	{
		name: "set the workspace's instructions",
		requests: []request{
			viaREST("PUT /gateway/instructions", `{"instructions":"Ask first."}`),
			viaForm("POST /gateway/instructions", "instructions=Ask first."),
		},
		stores: "Ask first.",
		audits: "set the instructions of workspace default",
	},
	{
		name: "call a server's tool",
		requests: []request{
			viaMCP("call_mcp_tool", `{"server":"work","tool":"build"}`),
			viaForm("POST /servers/{name}/console", "tool=build"),
		},
		stores:        "work__build",
		audits:        "called tool work__build",
		auditedOnlyOn: dashboardFace,
		ignore:        newRunAndDuration,
	},

	// The catalog
	{
		name: "sync the catalog",
		requests: []request{
			viaREST("POST /catalog/sync", ""),
			viaMCP("sync_registry", `{}`),
			viaForm("POST /catalog/sync", ""),
		},
		stores: "catalog",
		audits: "started a sync of the catalog",
	},
	{
		name: "set the catalog's policy",
		requests: []request{
			viaREST("PUT /catalog/policy", `{"policy":"approved"}`),
			viaForm("POST /catalog/policy", "policy=approved"),
		},
		stores: "approved",
		audits: "set the catalog policy to approved",
	},
	{
		name: "set an unknown policy",
		requests: []request{
			viaREST("PUT /catalog/policy", `{"policy":"everything"}`),
			viaForm("POST /catalog/policy", "policy=everything"),
		},
		refuses: `must be one of ["approved", "remote", "discovery"]`,
	},
	{
		name: "approve a public server",
		requests: []request{
			viaREST("PUT /catalog/grants/{name}", `{"approved":true,"secrets":{"token":"t0ken"}}`),
			viaForm("POST /catalog/servers/{name}/connect", "as=approved&secrets.token=t0ken"),
		},
		stores: "t0ken",
		audits: "changed the grant of catalog server io.test/weather",
	},
	{
		name: "withdraw a grant",
		requests: []request{
			viaREST("DELETE /catalog/grants/{name}", ""),
			viaForm("POST /catalog/servers/{name}/revoke", ""),
		},
		stores: "deleted",
		audits: "withdrew the grant of catalog server io.test/weather",
	},
	{
		name: "add a public server",
		requests: []request{
			viaREST("POST /catalog/servers/{name}/add", `{"name":"sky","secrets":{"token":"t0ken"}}`),
			viaForm("POST /catalog/servers/{name}/connect", "name=sky&secrets.token=t0ken"),
		},
		stores: "Bearer t0ken",
		audits: "added server sky",
	},

	// Keys and workspaces
	{
		name: "create a key",
		requests: []request{
			viaREST("POST /keys", `{"label":"agents"}`),
			viaForm("POST /settings/keys", "label=agents&role=agent"),
			viaForm("POST /setup", ""),
		},
		stores: `"agents"`,
		audits: "created key agents (agent)",
		ignore: newKey,
	},
	{
		name: "create a key with an unknown role",
		requests: []request{
			viaREST("POST /keys", `{"role":"root"}`),
			viaForm("POST /settings/keys", "role=root"),
		},
		refuses: "Invalid role 'root'",
	},
	{
		name: "revoke a key",
		requests: []request{
			viaREST("DELETE /keys/{id}", ""),
			viaForm("POST /settings/keys/{id}/revoke", ""),
			viaForm("POST /settings/people/{id}/keys/{key}/revoke", ""),
		},
		stores: `"revoked":true`,
		audits: "revoked key ci",
	},
	{
		name: "create a workspace",
		requests: []request{
			viaREST("POST /workspaces", `{"name":"team"}`),
			viaForm("POST /settings/workspaces", "name=team"),
		},
		stores: "team",
		audits: "created workspace team",
		ignore: newKey,
	},
	{
		name: "give a key an owner and an expiry",
		requests: []request{
			viaREST("PATCH /keys/{id}", `{"owner":"Bo@example.com","expires_at":"2078-01-01T00:00:00Z"}`),
			viaForm("POST /settings/keys/{id}", "label=ci&owner=bo@example.com&expires_at=2078-01-01"),
		},
		stores: "2078-01-01",
		audits: "changed key ci",
	},
	{
		name: "give a key to a stranger",
		requests: []request{
			viaREST("PATCH /keys/{id}", `{"owner":"eve@example.com"}`),
			viaForm("POST /settings/keys/{id}", "owner=eve@example.com"),
		},
		refuses: "invite them first",
	},
	{
		name: "invite a person again",
		requests: []request{
			viaREST("POST /people", `{"email":"cy@example.com","role":"viewer"}`),
			viaForm("POST /settings/people", "email=cy@example.com&role=viewer"),
		},
		stores: `"viewer"`,
		audits: "invited cy@example.com (viewer)",
		ignore: newLink,
	},
	{
		name: "invite someone who has joined",
		requests: []request{
			viaREST("POST /people", `{"email":"bo@example.com"}`),
			viaForm("POST /settings/people", "email=bo@example.com"),
		},
		refuses: "already in this workspace",
	},
	{
		name: "change a person's role",
		requests: []request{
			viaREST("PATCH /people/{id}", `{"role":"admin"}`),
			viaForm("POST /settings/people/{id}", "role=admin"),
		},
		stores: `"admin"`,
		audits: "changed person bo@example.com",
	},
	{
		name: "revoke a client",
		requests: []request{
			viaREST("DELETE /grants/{id}", ""),
			viaForm("POST /settings/people/{id}/clients/{client}/revoke", ""),
			viaForm("POST /settings/keys/{id}/clients/{client}/revoke", ""),
		},
		stores: "deleted",
		audits: "revoked client Editor",
	},
	{
		name: "remove a person",
		requests: []request{
			viaREST("DELETE /people/{id}", ""),
			viaForm("POST /settings/people/{id}/remove", ""),
		},
		stores: `"removed"`,
		audits: "removed person bo@example.com",
	},
	{
		name: "make a sign-in link",
		requests: []request{
			viaREST("POST /people/{id}/link", ""),
			viaForm("POST /settings/links", "email=bo@example.com"),
		},
		stores: "$person",
		audits: "made a sign-in link for bo@example.com",
		ignore: newLink,
	},
	{
		name: "give a workspace an admin key",
		requests: []request{
			viaREST("POST /workspaces/{name}/keys", ""),
			viaForm("POST /settings/workspaces/{name}/keys", ""),
		},
		target: "lab",
		stores: "from the operator",
		audits: "created an admin key for workspace lab",
		ignore: newKey,
	},
	{
		name: "delete a workspace",
		requests: []request{
			viaREST("DELETE /workspaces/{name}", ""),
			viaForm("POST /settings/workspaces/{name}/delete", "confirm=lab"),
		},
		target: "lab",
		stores: "deleted_at",
		audits: "deleted workspace lab",
	},
	{
		name: "rotate the sealing key",
		requests: []request{
			viaREST("POST /sealing-key/rotate", ""),
			viaForm("POST /settings/sealing-key/rotate", ""),
		},
		stores: "VAULT KEYS",
		audits: "rotated the sealing key",
		ignore: `\{"current":.*`,
	},
	{
		name: "create a workspace twice",
		requests: []request{
			viaREST("POST /workspaces", `{"name":"default"}`),
			viaForm("POST /settings/workspaces", "name=default"),
		},
		refuses: "exists",
	},
}
