package cost

import (
	"cmp"
	"slices"
)

// Quota is a default limit, of AWS or of template.yaml, with how much of it one agent takes.
type Quota struct {
	What            string
	Limit, PerAgent float64
}

// Agents is the size of the fleet that meets the limit.
func (q Quota) Agents() float64 { return q.Limit / q.PerAgent }

// Quotas lists the limits in the order that a growing fleet meets them. second
// is what one agent uses in a second, and busiest is the write units of that
// which go to the busiest partition that agents share. throttle is the stack's requests a second.
func Quotas(second Usage, busiest, throttle float64, memory map[string]int) []Quota {
	var running float64
	for name, w := range second.Functions {
		running += w.Seconds(memory[name])
	}
	sweep := Work{CPU: 60 * second.Functions["Silence"].CPU}
	quotas := []Quota{
		{"template.yaml: `RequestsPerSecond`", throttle, second.Requests},
		{"template.yaml: seconds that the silence job computes each minute", 60, sweep.Seconds(memory["Silence"])},
		{"DynamoDB write units a second, in one partition", 1_000, busiest},
		{"DynamoDB write units a second, in the table", 40_000, second.WriteUnits},
		{"DynamoDB read units a second, in the table", 40_000, second.ReadUnits},
		{"API Gateway requests a second", 10_000, second.Requests},
		{"Lambda instances at once", 1_000, running},
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return cmp.Compare(a.Agents(), b.Agents()) })
	return quotas
}
