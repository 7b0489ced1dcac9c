package alert

import (
	"strings"

	"perch/shared/access"
	"perch/shared/alert/delivery"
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
})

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
