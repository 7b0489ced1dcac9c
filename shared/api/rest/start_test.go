package rest_test

import (
	"net/http"
	"testing"

	"perch/shared/api/rest"
	"perch/shared/app/apptest"
)

func TestARouteCostsLittleUntilItIsUsed(t *testing.T) {
	p := apptest.Start(t)
	routes := rest.FleetRoutes(p.Fleet)
	allocations := testing.AllocsPerRun(5, func() { rest.New(p.Access, p.Log, routes) })
	if each := allocations / float64(len(routes)); each > 100 {
		t.Errorf("starting takes %.0f allocations for each route", each)
	}
}

func TestEachFormOfTheOpenAPIDocumentHasRoutesThatNobodyHasUsed(t *testing.T) {
	p := apptest.Start(t)
	for _, ending := range []string{".json", ".yaml", "-3.0.json", "-3.0.yaml"} {
		p.Do("", "GET /openapi"+ending, nil).Expect(http.StatusOK, "/api/v1/agents/{id}/stop")
	}
}
