package text

// indexedBytes is the size from which Indexed notes where an array or object ends.
// It keeps the notes far smaller than the text, and walking a smaller one again costs little.
const indexedBytes = 16 << 10

// Indexed returns the value with a note of where each of its large arrays and objects
// ends. It takes one pass, and then going down to any depth takes no more than another.
func (v JSONValue) Indexed() JSONValue {
	v.ends = map[int]int{}
	var starts []int
	for at := v.Start; at < v.End; at++ {
		switch v.Text[at] {
		case '"':
			at = EndOfJSONString(v.Text, at) - 1
		case '[', '{':
			starts = append(starts, at)
		case ']', '}':
			if len(starts) == 0 {
				return v
			}
			start := starts[len(starts)-1]
			starts = starts[:len(starts)-1]
			if at-start >= indexedBytes {
				v.ends[start] = at + 1
			}
		}
	}
	return v
}
