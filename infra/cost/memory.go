package cost

// Task is the hardest thing that some functions must do in good time. Its figures are estimates.
type Task struct {
	Functions []string
	What      string
	Work      Work
	// Holds is the memory that it takes, in MB, and Within the seconds that it may take.
	Holds  int
	Within float64
}

// Tasks has one task for each function in template.yaml.
var Tasks = []Task{
	{[]string{"Mcp", "Api", "Dashboard"}, "fetch and check the model, for an instance's first search", Work{CPU: 0.5, Wait: 1}, 250, 2},
	{[]string{"Silence"}, "mark 1,000 runs that fall silent together", Work{CPU: 3, Wait: 3}, 64, 30},
	{[]string{"Alerts"}, "start cold and deliver an alert", Work{CPU: 0.1, Wait: 0.2}, 64, 1},
	{[]string{"Indexer"}, "embed 1,000 chunks", Work{CPU: 100, Wait: 2}, 500, 120},
	{[]string{"Catalog"}, "merge and publish 30,000 servers", Work{CPU: 30, Wait: 60}, 400, 300},
	{[]string{"Retention", "Migration"}, "delete or rewrite 10,000 records", Work{CPU: 3, Wait: 100}, 64, 600},
	{[]string{"Wake"}, "start a job", Work{CPU: 0.005, Wait: 0.03}, 48, 1},
}

// Memory is the least of the usual sizes, in MB, that has twice the room that
// the task holds and is fast enough, or 0 if none is. The least is the
// cheapest: processor time costs the same at any of them, and waiting costs by the MB.
func (t Task) Memory() int {
	for _, size := range []int{128, 256, 512, 1024, fullCPU} {
		if size >= 2*t.Holds && t.Work.Seconds(size) <= t.Within {
			return size
		}
	}
	return 0
}
