//go:build integration

package alert_test

import "testing"

func TestIntegrationSimulationOfTenThousandIncidents(t *testing.T) { simulate(t, 2, 10_000) }
