package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// automaton finds the lines that might match, at one table look-up a byte. It
// is a DFA built as the text needs it, and may say yes wrongly but never no:
// it takes word boundaries and $ as met, and gives up on a line at a
// character outside ASCII that the pattern could consume.
type automaton struct {
	program *syntax.Prog
	// next holds a row of 256 for each state. An entry is the offset of the
	// next state's row, or unknown, or maybe.
	next []int32
	// states holds, for each state, the instructions that wait for a character.
	states [][]uint32
	rows   map[string]int32
	// start is the row at the start of a line, and idle the one with no attempt under way.
	start, idle int32
}

const (
	unknown   = -1
	maybe     = -2
	maxStates = 2000
)

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, rows: map[string]int32{}}
	a.start, a.idle = a.state(nil, true), a.state(nil, false)
	return a
}

// index returns an offset in the first line that might match, or -1. Text starts a line.
func (a *automaton) index(text []byte) int {
	row, next := a.start, a.next
	if row == maybe {
		return 0
	}
	for i := 0; i < len(text); i++ {
		// Most bytes leave it idle. These look-ups do not wait on one another.
		if row == a.idle {
			for stay := (*[256]int32)(next[row:]); stay[text[i]] == row; {
				i++
				if i == len(text) {
					return -1
				}
			}
		}
		b := text[i]
		to := next[int(row)+int(b)]
		if to < 0 {
			if to == unknown {
				to = a.step(row, b)
				next = a.next
				next[int(row)+int(b)] = to
			}
			if to == maybe {
				return i
			}
		}
		row = to
	}
	return -1
}

func (a *automaton) step(row int32, b byte) int32 {
	if b == '\n' {
		return a.start
	}
	var reached []uint32
	for _, pc := range a.states[row/256] {
		inst := &a.program.Inst[pc]
		if b >= utf8.RuneSelf && takesNonASCII(inst) {
			return maybe
		}
		if b < utf8.RuneSelf && inst.MatchRune(rune(b)) {
			reached = append(reached, inst.Out)
		}
	}
	return a.state(reached, false)
}

func takesNonASCII(inst *syntax.Inst) bool {
	return slices.Max(append([]rune{0}, inst.Rune...)) >= utf8.RuneSelf || inst.MatchRune('\u212a') || inst.MatchRune('\u017f')
}

// state returns the row for all that follows from these instructions, or from a new attempt, without a character.
func (a *automaton) state(todo []uint32, lineStart bool) int32 {
	todo = append(todo, uint32(a.program.Start))
	seen := make([]bool, len(a.program.Inst))
	var waiting []uint32
	for len(todo) > 0 {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &a.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return maybe
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstEmptyWidth:
			if lineStart || syntax.EmptyOp(inst.Arg)&(syntax.EmptyBeginLine|syntax.EmptyBeginText) == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		default:
			waiting = append(waiting, pc)
		}
	}
	slices.Sort(waiting)
	var key []byte
	for _, pc := range waiting {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	row, known := a.rows[string(key)]
	if !known {
		if len(a.states) == maxStates {
			return maybe
		}
		row = int32(len(a.next))
		a.rows[string(key)], a.states = row, append(a.states, waiting)
		a.next = append(a.next, slices.Repeat([]int32{unknown}, 256)...)
	}
	return row
}
