package declare

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("declare", kind.List{
	{Name: "configuration lease", PK: "{ws}#APPLY", SK: "LEASE", Backup: kind.HostOnly, Retention: kind.Temporary},
})

const (
	// stepsFor leaves a request the time to read the lists of the servers that it has changed.
	stepsFor = 12 * time.Second
	// leaseFor outlasts a request.
	leaseFor = time.Minute
)

// Result is what applying a configuration has done, or would do.
type Result struct {
	Changes []plan.Change `json:"changes"`
	Notes   []string      `json:"notes,omitempty"`
	// Failure ends the changes early. Those before it stand.
	Failure    string `json:"failure,omitempty" doc:"Why the change after these could not be made. The workspace was probably changed meanwhile."`
	Unfinished bool   `json:"unfinished,omitempty" doc:"One request was too short for all the changes. Send it again."`
}

// Compare returns what Apply would do, or its refusal, and changes nothing.
func (s Service) Compare(ctx context.Context, by access.Principal, c Configuration, prune bool) (Result, error) {
	p, err := s.plan(ctx, by, c, prune)
	if err != nil {
		return Result{}, err
	}
	result := Result{Changes: []plan.Change{}, Notes: p.Notes}
	for _, step := range p.Steps {
		result.Changes = append(result.Changes, step.Change)
	}
	return result, nil
}

// Apply makes a principal's workspace match a configuration. Once all changes
// have been checked, they are made in order, and each is audited by itself.
func (s Service) Apply(ctx context.Context, by access.Principal, c Configuration, prune bool) (Result, error) {
	began := s.Now()
	release, err := s.lease(ctx, by)
	if err != nil {
		return Result{}, err
	}
	defer release()
	p, err := s.plan(ctx, by, c, prune)
	if err != nil {
		return Result{}, err
	}
	result := Result{Changes: []plan.Change{}, Notes: p.Notes}
	made := 0
	for _, step := range p.Steps {
		if step.Action != plan.Keep {
			result.Unfinished = made > 0 && !step.Joined && s.Now().Sub(began) > stepsFor
			if result.Unfinished {
				break
			}
			err = step.Do(ctx)
			made++
		}
		if f, refused := fault.As(err); refused {
			result.Failure = fmt.Sprintf("Cannot %s %s: %s", step.Action, strings.TrimSpace(step.Kind+" "+step.Name), f.Message)
			err = nil
			break
		} else if err != nil {
			break
		}
		result.Changes = append(result.Changes, step.Change)
	}
	for _, follow := range p.FollowUps {
		err = errors.Join(err, follow(ctx))
	}
	return result, err
}

// holder is who is applying a configuration.
type holder struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
}

// lease keeps two runs of a team's pipeline from both adding the same rule.
func (s Service) lease(ctx context.Context, by access.Principal) (release func(), err error) {
	key := table.Key{PK: by.Workspace + "#APPLY", SK: "LEASE"}
	own := holder{Name: by.Name, Since: s.Now().UTC()}
	err = table.Retry(ctx, func() error {
		other, item, err := table.Load[holder](ctx, s.Table, key)
		if err != nil {
			return err
		}
		if own.Since.Before(other.Since.Add(leaseFor)) {
			return fault.Unavailable("%s is applying a configuration to this workspace; try again in a minute", other.Name)
		}
		item.Expires = own.Since.Add(leaseFor)
		return s.Table.Write(ctx, table.Put(item.With(own)))
	})
	return func() {
		ctx := context.WithoutCancel(ctx)
		if held, item, err := table.Load[holder](ctx, s.Table, key); err == nil && held.Since.Equal(own.Since) {
			_ = s.Table.Write(ctx, table.Delete(item)) // or else it lapses
		}
	}, err
}
