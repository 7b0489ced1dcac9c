package rest_test

import (
	"testing"

	"perch/shared/alert"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
)

func TestAnImportedRuleReadsMinutesBelowOneAsMCPollyDoes(t *testing.T) {
	p := apptest.Start(t)
	for condition, want := range map[string]int{"agent_error": 0, "agent_silent": alert.DefaultMinutes} {
		fields := alert.Fields{Name: &condition, Condition: &condition, Channel: new("generic"), URL: new(apptest.Down(t)), SilenceMinutes: new(-3)}
		p.Do(p.Admin, "POST /import/rules", rest.ImportedRule{ID: condition, CreatedAt: apptest.Epoch, Fields: fields}).Expect(200)
		if got := apptest.Get[rest.Rule](p, "/alerts/"+condition).SilenceMinutes; got != want {
			t.Errorf("%s has %d minutes, want %d", condition, got, want)
		}
	}
}
