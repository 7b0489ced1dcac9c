package metrics

// Type says how a monitor treats a family's values.
type Type string

// The types.
const (
	// Counter values never fall.
	Counter Type = "counter"
	Gauge   Type = "gauge"
)

// Family is one metric, with a sample for each combination of its labels.
type Family struct {
	Name string
	Type Type
	Help string
	// Labels are the names of each sample's labels.
	Labels  []string
	Samples []Sample
}

// Sample is one value of a family.
type Sample struct {
	Labels []string
	Value  float64
}

func newFamily(name string, kind Type, help string, labels ...string) *Family {
	return &Family{Name: "perch_" + name, Type: kind, Help: help, Labels: labels}
}

func (f *Family) add(value float64, labels ...string) {
	f.Samples = append(f.Samples, Sample{Labels: labels, Value: value})
}

func (f *Family) addFlag(set bool, labels ...string) {
	if set {
		f.add(1, labels...)
	} else {
		f.add(0, labels...)
	}
}
