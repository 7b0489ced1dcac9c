package embed

import "slices"

// BuiltinID is the ID of the built-in model.
const BuiltinID = "all-MiniLM-L6-v2"

// Scale says what a model's cosines mean. Models differ: unrelated texts are at
// 0.05 for one and at 0.75 for another.
type Scale struct {
	// Unrelated and Related are the usual cosines of a question with a passage
	// on another subject, and with its answer.
	Unrelated, Related float32
}

// BuiltinScale is what MeasureScale finds for the built-in model.
var BuiltinScale = Scale{Unrelated: 0.05, Related: 0.44}

// Conversion turns a model's cosines into those that would mean the same from the built-in one.
type Conversion struct{ factor, offset float32 }

// ToBuiltin returns the conversion from this scale.
func (s Scale) ToBuiltin() Conversion {
	factor := (BuiltinScale.Related - BuiltinScale.Unrelated) / (s.Related - s.Unrelated)
	return Conversion{factor: factor, offset: BuiltinScale.Unrelated - factor*s.Unrelated}
}

// Of converts a cosine. The result is at most 1.
func (c Conversion) Of(cosine float32) float32 {
	if converted := c.factor*cosine + c.offset; converted < 1 {
		return converted
	}
	return 1
}

// samples are questions, each with an answer that shares few of its words.
var samples = [...]struct{ question, answer string }{
	{"How do I get my money back?", "Returns\nUnused goods can be sent back within a month for a full refund."},
	{"why does the build take so long", "Caching\nCompiled packages are reused between runs unless their sources change."},
	{"when should seedlings go outside", "Planting\nWait until the last frost has passed before moving young plants into the garden."},
	{"let a colleague see my calendar", "Sharing\nOpen the settings of your schedule and add the people who may view it."},
	{"is the museum open on Sundays", "Visiting\nThe galleries welcome visitors every day but Monday, from ten until five."},
	{"make an image smaller", "resize_picture\nScales a photo to the given width and height."},
	{"what to do about a high temperature in a child", "Fever\nGive plenty of fluids, and call a doctor if it lasts more than three days."},
	{"the engine will not start in winter", "Battery\nCold weather drains the charge, so the car may need jump leads."},
}

// Samples returns the texts whose vectors MeasureScale takes.
func Samples() (texts []string) {
	for _, sample := range samples {
		texts = append(texts, sample.question, sample.answer)
	}
	return texts
}

// MeasureScale finds a model's scale from its vectors of Samples.
func MeasureScale(vectors [][]float32) Scale {
	const n = len(samples)
	var s Scale
	answered := 0
	for question := range n {
		cosines := make([]float32, n)
		for answer := range n {
			cosines[answer] = dot(vectors[2*question], vectors[2*answer+1])
			if answer == question {
				s.Related += cosines[answer] / float32(n)
			} else {
				s.Unrelated += cosines[answer] / float32(n*(n-1))
			}
		}
		if slices.Index(cosines, slices.Max(cosines)) == question {
			answered++
		}
	}
	// A model that cannot pair the samples, as one for another language, is taken
	// to put an answer as far along the way to 1 as the built-in model does.
	if answered < n*3/4 {
		along := (BuiltinScale.Related - BuiltinScale.Unrelated) / (1 - BuiltinScale.Unrelated)
		s.Related = s.Unrelated + along*(1-s.Unrelated)
	}
	const narrowest = 0.01 // for a model that gives every text one vector
	s.Related = max(s.Related, s.Unrelated+narrowest)
	return s
}

func dot(a, b []float32) (sum float32) {
	for i := range min(len(a), len(b)) {
		sum += a[i] * b[i]
	}
	return sum
}
