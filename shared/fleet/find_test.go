package fleet_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// namesFound reads every page of a filtered list.
func namesFound(p *apptest.Perch, f fleet.Filter, pageSize int) (names []string) {
	for r := (paging.Request{Limit: pageSize}); ; {
		page := apptest.Must(p.Fleet.Agents(p.T.Context(), access.DefaultWorkspace, f, r))
		for _, agent := range page.Rows {
			names = append(names, agent.Name)
		}
		if page.Next == "" {
			return names
		}
		r.Cursor = page.Next
	}
}

func TestAnyPartOfANameFindsItBeforeAndAfterTheIndexIsComplete(t *testing.T) {
	p, random := apptest.Start(t), rand.New(rand.NewPCG(1, 2))
	letters := []rune("abAB-#\n\"É日İ")
	names, ids := []string{}, map[string]string{} // the newest first
	for i := range 40 {
		name := []rune(fmt.Sprint(i))
		for length := []int{3, 12, 79, 80, 81, fleet.MaxName}[i%6]; len(name) < length-1; {
			name = append(name, letters[random.IntN(len(letters))])
		}
		names = slices.Insert(names, 0, string(name)+"z")
		p.Clock.Add(time.Second)
		ids[names[0]] = p.Register(names[0])
	}
	p.Do(p.Admin, "DELETE /agents/"+ids[names[0]], nil).Expect(http.StatusNoContent)
	texts := []string{names[0], "nowhere", strings.Repeat("日", 2000)}
	for _, name := range names {
		runes := []rune(name)
		from := random.IntN(len(runes))
		texts = append(texts, string(runes[from:from+1+random.IntN(len(runes)-from)]), string(runes[from:min(from+2, len(runes))]))
	}
	names = names[1:]

	for _, stage := range []string{"before", "after"} {
		for _, text := range texts {
			want := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				return !strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(text)))
			})
			if got := namesFound(p, fleet.Filter{Name: text}, 15); !slices.Equal(got, want) {
				t.Fatalf("%s the migration, %q finds %q, want %q", stage, text, got, want)
			}
		}
		if got := namesFound(p, fleet.Filter{Name: strings.ToUpper(ids[names[3]])}, 15); !slices.Equal(got, names[3:4]) {
			t.Errorf("%s the migration, an id finds %q", stage, got)
		}
		if got := namesFound(p, fleet.Filter{Name: names[3], Healths: []fleet.Health{fleet.Failed}}, 15); len(got) > 0 {
			t.Errorf("%s the migration, a failed agent is found: %q", stage, got)
		}
		p.RunJobs("migration")
	}
}

func TestANameIsFoundInAnyCaseOfAnyAlphabet(t *testing.T) {
	p := apptest.Start(t)
	names := map[string]string{"σοφος": "ΣΟΦΟΣ-1", "ΟΔΟΣ": "οδος-2", "ISLAK": "ıslak", "cödé": "CÖDÉ"} // by what is typed
	for _, name := range names {
		p.Register(name)
	}
	for _, stage := range []string{"before", "after"} {
		for typed, name := range names {
			if got := namesFound(p, fleet.Filter{Name: typed}, 15); !slices.Equal(got, []string{name}) {
				t.Errorf("%s the migration, %q finds %q, want %q", stage, typed, got, name)
			}
			if !(fleet.RunFilter{Text: typed}).Finds("", name) {
				t.Errorf("%q finds no run of %q", typed, name)
			}
		}
		p.RunJobs("migration")
	}
}

func TestARareNameCostsTheSameInAnyFleet(t *testing.T) {
	p := startMetered(t)
	p.RunJobs("migration")
	for _, name := range []string{"old-worker", "worker-needle", "Worker"} {
		p.Clock.Add(time.Second)
		p.Register(name)
	}
	search := func(typed string) (names []string) {
		for _, agent := range apptest.Must(p.Fleet.FindAgents(t.Context(), access.DefaultWorkspace, typed, 4)) {
			names = append(names, agent.Name)
		}
		return names
	}
	units := func() float64 {
		p.Take()
		found := slices.Concat(namesFound(p.Perch, fleet.Filter{Name: "eedl"}, 50), search("eedl"))
		if !slices.Equal(found, []string{"worker-needle", "worker-needle"}) {
			t.Errorf("found %q", found)
		}
		return p.Take().ReadUnits
	}
	few := units()
	for i := range 210 {
		p.Clock.Add(time.Second)
		p.Register(fmt.Sprint(i, "worker"))
	}
	if many := units(); many != few {
		t.Errorf("%v read units among 3 agents, and %v among 213", few, many)
	}
	// This text is too common for the index, but not as the start of a name.
	if got, want := search("WORKER"), []string{"Worker", "worker-needle", "209worker", "208worker"}; !slices.Equal(got, want) {
		t.Errorf("a search finds %q, want %q", got, want)
	}
	if got := namesFound(p.Perch, fleet.Filter{Name: "worker"}, 100); len(got) != 213 {
		t.Errorf("a common name finds %d agents", len(got))
	}
}

func TestTheMigrationIndexesTheNamesOfFormat1(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("nightly")
	indexed := func() (keys []table.Key) {
		for _, it := range apptest.Must(p.Table.Scan(t.Context(), "")).Items {
			if strings.Contains(it.PK, "#SUFFIX#") {
				keys = append(keys, it.Key)
			}
		}
		return keys
	}
	for _, key := range indexed() {
		if err := p.Table.Write(t.Context(), table.Remove(key)); err != nil {
			t.Fatal(err)
		}
	}
	for _, stage := range []string{"before", "after"} {
		if got := namesFound(p, fleet.Filter{Name: "ight"}, 50); len(got) != 1 {
			t.Errorf("%s the migration: found %q", stage, got)
		}
		p.RunJobs("migration")
	}
	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	if left := indexed(); len(left) > 0 {
		t.Errorf("a deleted agent left %q", left)
	}
}

func TestARunThatTextDoesNotFindIsNotRead(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	for i := range 40 {
		p.Status(id, fmt.Sprint("run-", i), fleet.Running, "")
	}
	p.RunJobs()
	p.Take()
	found := apptest.Must(p.Fleet.WorkspaceRuns(t.Context(), access.DefaultWorkspace, fleet.RunFilter{Text: "N-17"}, paging.Request{}))
	// Each run that is read costs a unit, on top of the two readings of the lists.
	if units := p.Take().ReadUnits; len(found.Rows) != 1 || found.Rows[0].ID != "run-17" || units > 18 {
		t.Errorf("%d runs for %v read units", len(found.Rows), units)
	}
}
