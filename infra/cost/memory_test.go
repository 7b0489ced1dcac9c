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
	{Functions: []string{"Mcp", "Api", "Dashboard"}, What: "fetch and check the model, for an instance's first search", Work: Work{CPU: 0.5, Wait: 1}, Holds: 250, Within: 2},
	{Functions: []string{"Silence"}, What: "mark 1,000 runs that fall silent together", Work: Work{CPU: 3, Wait: 3}, Holds: 64, Within: 30},
	{Functions: []string{"Alerts"}, What: "start cold and deliver an alert", Work: Work{CPU: 0.1, Wait: 0.2}, Holds: 64, Within: 1},
	{Functions: []string{"Indexer"}, What: "embed 1,000 chunks", Work: Work{CPU: 100, Wait: 2}, Holds: 500, Within: 120},
	{Functions: []string{"Extractor"}, What: "read a PDF of 300 pages", Work: Work{CPU: 2, Wait: 1}, Holds: 850, Within: 10},
	{Functions: []string{"Catalog"}, What: "merge and publish 30,000 servers", Work: Work{CPU: 30, Wait: 60}, Holds: 400, Within: 300},
	{Functions: []string{"Retention", "Migration"}, What: "delete or rewrite 10,000 records", Work: Work{CPU: 3, Wait: 100}, Holds: 64, Within: 600},
	{Functions: []string{"Wake"}, What: "start a job", Work: Work{CPU: 0.005, Wait: 0.03}, Holds: 48, Within: 1},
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
