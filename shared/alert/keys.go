package alert

import (
	"strconv"
	"strings"

	"perch/shared/access"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("alert", kind.List{
	{Name: rulesKind, PK: "{ws}#ALERT", SK: "RULES", Secret: true, NameSecrets: nameRuleSecrets, Keep: keepNoRules},
	{Name: "incidents of a run", PK: "{ws}#INC#{hash}", SK: runPrefix + "{run}", Retention: kind.Temporary, DeletedWith: kind.Agent, Queue: delivery.Queue},
	{Name: "repeat window", PK: "{ws}#INC#{hash}", SK: "W#{fingerprint}", Retention: kind.Temporary},
	{Name: "incident closing task", PK: "{ws}#INC#{hash}", SK: deletedSK, Retention: kind.Temporary, Queue: delivery.Queue},
	{Name: "alert erasing task", PK: "{ws}#INC#{hash}", SK: eraseSK, Retention: kind.Temporary, Queue: delivery.Queue},
	totalKind,
	{Name: "budget state", PK: totalKind.PK, SK: "STATE", Retention: kind.Temporary},
	stopKind, reviewKind, digestKind,
})

const allowanceMark = "BUDGET"

var (
	totalKind  = kind.Kind{Name: "budget total", PK: "{ws}#" + allowanceMark + "#{rule}#{period}#{subject}", SK: "T#{shard}", Retention: kind.Temporary, Queue: delivery.Queue}
	stopKind   = kind.Kind{Name: "budget's stop", PK: "{ws}#BUDGET-STOPS", SK: "{run}", Retention: kind.Temporary, Queue: delivery.Queue}
	reviewKind = kind.Kind{Name: "budget review task", PK: "{ws}#BUDGETS", SK: "REVIEW", Retention: kind.Temporary, Queue: delivery.Queue}
	digestKind = kind.Kind{Name: "next digest", PK: "{ws}#DIGEST", SK: "{rule}", Retention: kind.Temporary, Queue: delivery.Queue}
)

func totalKey(pk string, shard int) table.Key {
	return table.Key{PK: pk, SK: "T#" + strconv.Itoa(shard)}
}

func stateKey(pk string) table.Key { return table.Key{PK: pk, SK: "STATE"} }

func stopsPK(workspace string) string { return workspace + "#BUDGET-STOPS" }

func stopKey(workspace string, run fleet.RunRef) table.Key {
	return table.Key{PK: stopsPK(workspace), SK: table.Hash(run.AgentID, run.RunID)}
}

func reviewKey(workspace string) table.Key {
	return table.Key{PK: workspace + "#BUDGETS", SK: "REVIEW"}
}

func digestKey(workspace, ruleID string) table.Key {
	return table.Key{PK: workspace + "#DIGEST", SK: ruleID}
}

const rulesKind = "alert rules"

const runPrefix, deletedSK, eraseSK = "R#", "DELETED", "ERASE"

func rulesKey(workspace string) table.Key { return table.Key{PK: workspace + "#ALERT", SK: "RULES"} }

// keepNoRules keeps the empty list that removing a person leaves in the default
// workspace, so that a restore does not take it for data.
func keepNoRules(it table.Item) bool {
	rules, err := table.Decode[ruleList](it)
	return err == nil && len(rules) == 0 && it.Key == rulesKey(access.DefaultWorkspace)
}

// mutedPK lists, in index B, the incidents that a mute holds back.
func mutedPK(workspace string) string { return workspace + "#INC-MUTED" }

func incidentsPK(workspace, agentID string) string { return workspace + "#INC#" + table.Hash(agentID) }

func runKey(workspace, agentID, runID string) table.Key {
	return table.Key{PK: incidentsPK(workspace, agentID), SK: runPrefix + table.Hash(runID)}
}

func windowKey(workspace, agentID, fingerprint string) table.Key {
	return table.Key{PK: incidentsPK(workspace, agentID), SK: "W#" + table.Hash(fingerprint)}
}

func isIncidents(key table.Key) bool {
	_, rest, _ := strings.Cut(key.PK, "#")
	return strings.HasPrefix(rest, "INC#")
}
