package spend

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
)

// Dimension is something that usage can be split by.
type Dimension string

// The dimensions.
const (
	ByMonth      Dimension = "month"
	ByDay        Dimension = "day"
	ByPerson     Dimension = "person"
	ByRepository Dimension = "repository"
	ByAgent      Dimension = "agent"
	ByModel      Dimension = "model"
)

// Dimensions lists them all, in the order that rows are sorted by.
var Dimensions = []Dimension{ByMonth, ByDay, ByPerson, ByRepository, ByAgent, ByModel}

// Split is the dimensions in which the rows of a table differ. With none, the table has one row.
type Split []Dimension

// ParseSplit reads names of dimensions, of which each text may have several between commas.
func ParseSplit(texts ...string) (Split, error) {
	var named []Dimension
	for name := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		d := Dimension(strings.ToLower(strings.TrimSpace(name)))
		if d == "" {
			continue
		}
		if err := fault.OneOf("by", d, Dimensions); err != nil {
			return nil, err
		}
		named = append(named, d)
	}
	return slices.DeleteFunc(slices.Clone(Dimensions), func(d Dimension) bool { return !slices.Contains(named, d) }), nil
}

// Has reports whether the split is by a dimension.
func (s Split) Has(d Dimension) bool { return slices.Contains(s, d) }

// Key is what tells a row from the others. It is zero in the dimensions that its split lacks.
type Key struct {
	// Start is the first day of the row's day or month.
	Start time.Time
	// Person is an e-mail address. PersonRemoved is set if they have left the workspace.
	Person        string
	PersonRemoved bool
	Repository    string
	// Agent is a name. AgentID is empty if that is a label.
	Agent, AgentID string
	Model          string
}

// Label is the key's text in a dimension.
func (k Key) Label(d Dimension) string {
	switch d {
	case ByMonth:
		return k.Start.Format("2006-01")
	case ByDay:
		return k.Start.Format(time.DateOnly)
	case ByPerson:
		return k.Person
	case ByRepository:
		return k.Repository
	case ByAgent:
		return k.Agent
	}
	return k.Model
}

func (k Key) compare(other Key) int {
	return cmp.Or(
		k.Start.Compare(other.Start), strings.Compare(k.Person, other.Person), strings.Compare(k.Repository, other.Repository),
		strings.Compare(k.Agent, other.Agent), strings.Compare(k.AgentID, other.AgentID), strings.Compare(k.Model, other.Model),
	)
}

// narrow keeps the split's dimensions of a source's key.
func (s Split) narrow(all Key) (key Key) {
	if s.Has(ByPerson) {
		key.Person, key.PersonRemoved = all.Person, all.PersonRemoved
	}
	if s.Has(ByRepository) {
		key.Repository = all.Repository
	}
	if s.Has(ByAgent) {
		key.Agent, key.AgentID = all.Agent, all.AgentID
	}
	if s.Has(ByModel) {
		key.Model = all.Model
	}
	return key
}

// Row is the usage of one key.
type Row struct {
	Key
	Usage fleet.Usage
}

// ByCost orders rows by their cost, and then by their tokens, the greatest first.
func ByCost(a, b Row) int { return rollup.CostlierFirst(a.Usage, b.Usage) }

// sums is a table while it is added up.
type sums map[Key]fleet.Usage

func (t sums) add(split Split, source Key, days []rollup.DayUsage, total fleet.Usage) {
	key, byDay := split.narrow(source), split.Has(ByDay)
	if !byDay && !split.Has(ByMonth) {
		t[key] = t[key].Plus(total)
		return
	}
	for _, d := range days {
		key.Start = d.Day
		if !byDay {
			key.Start = rollup.MonthOf(d.Day)
		}
		t[key] = t[key].Plus(d.Usage)
	}
}

// rows leaves out the keys whose usage was all taken back.
func (t sums) rows() []Row {
	rows := make([]Row, 0, len(t))
	for key, u := range t {
		if u != (fleet.Usage{}) {
			rows = append(rows, Row{Key: key, Usage: u.Rounded()})
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return a.compare(b.Key) })
	return rows
}
