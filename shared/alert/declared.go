package alert

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/declare/plan"
	"perch/shared/store/table"
)

// In a configuration, a rule is known by its name and its channel, and rules
// that share both by what they watch, or else by their age. Personal rules and mutes are no part of it.

// teamRules returns all of a workspace's rules, and those that are nobody's own, oldest first.
func (s *Service) teamRules(ctx context.Context, workspace string) (all, team ruleList, err error) {
	all, _, err = s.read(ctx, workspace)
	if err != nil {
		return nil, nil, err
	}
	team = slices.DeleteFunc(slices.Clone(all), func(r Rule) bool { return r.Personal })
	slices.Reverse(team)
	return slices.Clone(all), team, s.describe(ctx, workspace, team)
}

// ExportRules returns the workspace's rules, by name.
func (s *Service) ExportRules(ctx context.Context, by access.Principal, export *plan.Export) ([]Fields, error) {
	_, team, err := s.teamRules(ctx, by.Workspace)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(team, func(a, b Rule) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Channel, b.Channel)) })
	rules := []Fields{}
	for _, r := range team {
		switch {
		case r.AgentDeleted:
			export.Note("Rule %q is left out: its agent was deleted, so it can never fire.", r.Name)
		case r.OwnerRemoved:
			export.Note("Rule %q is left out: %s was removed from the workspace.", r.Name, r.Owner.Email)
		default:
			rules = append(rules, r.declared(export))
		}
	}
	return rules, nil
}

// declared leaves out what has its default.
func (r Rule) declared(export *plan.Export) Fields {
	f := Fields{
		Name: &r.Name, Condition: new(string(r.Condition)), Channel: &r.Channel, Recipient: unless(r.Target.Recipient, ""), Enabled: unless(r.Enabled, true),
		AgentPattern: unless(r.portablePattern(), ""), Owner: unless(r.Owner.Email, ""), MinSeverity: unless(r.MinSeverity, ""),
		SilenceMinutes: unless(r.SilenceMinutes, DefaultMinutes), Interactive: unless(r.Interactive, false),
		AfterSeconds: unless(r.AfterSeconds, 0), PermissionOnly: unless(r.PermissionOnly, false),
		MaxCostUSD: unless(r.MaxCostUSD, 0), MaxTokens: unless(r.MaxTokens, 0), StopRun: unless(r.StopRun, false),
		Period: unless(string(r.Period), ""), Each: unless(string(r.Each), ""),
	}
	if r.Target.URL != r.Kind().DefaultURL || !r.Sealed.URL.IsZero() {
		f.URL = new("")
		export.Secret(func(variable string) { *f.URL = variable }, "rule", r.Name, "webhook_url")
	}
	if r.Kind().SecretRecipient {
		f.Recipient = new("")
		export.Secret(func(variable string) { *f.Recipient = variable }, "rule", r.Name, "recipient")
	}
	return f
}

func unless[T comparable](value, usual T) *T {
	if value == usual {
		return nil
	}
	return &value
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// portablePattern names the rule's one agent, whose id means nothing to another Perch.
func (r Rule) portablePattern() string {
	return cmp.Or(r.AgentPattern, patternEscaper.Replace(r.AgentName))
}

// replacing returns the fields that make of a stored rule, or of a blank one, all that f says and no more.
func (f Fields) replacing(was Rule) (Fields, error) {
	for field, secret := range map[string]**string{"webhook_url": &f.URL, "recipient": &f.Recipient} {
		if *secret == nil || !plan.Unfilled(**secret) {
			continue
		}
		if was.ID == "" {
			return f, plan.NothingStored(field, **secret)
		}
		*secret = nil
	}
	if f.AgentID == nil && was.AgentName != "" && f.AgentPattern != nil && *f.AgentPattern == was.portablePattern() {
		f.AgentID, f.AgentPattern = &was.AgentID, nil
	}
	for _, text := range []**string{&f.Condition, &f.AgentID, &f.AgentPattern, &f.Owner, &f.MinSeverity, &f.Period, &f.Each} {
		*text = cmp.Or(*text, new(""))
	}
	for _, flag := range []**bool{&f.Interactive, &f.PermissionOnly, &f.StopRun} {
		*flag = cmp.Or(*flag, new(false))
	}
	f.Enabled, f.SilenceMinutes = cmp.Or(f.Enabled, new(true)), cmp.Or(f.SilenceMinutes, new(DefaultMinutes))
	f.AfterSeconds, f.MaxCostUSD, f.MaxTokens = cmp.Or(f.AfterSeconds, new(0)), cmp.Or(f.MaxCostUSD, new(0.0)), cmp.Or(f.MaxTokens, new(int64(0)))
	f.Channel = nil
	return f, nil
}

// PlanRules checks the rules of a configuration, and plans what makes the workspace's match them.
func (s *Service) PlanRules(ctx context.Context, by access.Principal, wanted []Fields, p *plan.Plan) error {
	if wanted == nil {
		return nil
	}
	all, team, err := s.teamRules(ctx, by.Workspace)
	if err != nil {
		return err
	}
	planner := &rulePlanner{Service: s, by: by, plan: p, rules: all, space: s.roomOf(by.Workspace)}
	stored, unmatched := matchDeclared(wanted, team)
	for _, r := range unmatched {
		planner.delete(r)
	}
	for i, f := range wanted {
		if err := planner.match(ctx, stored[i], f); err != nil {
			return plan.At(plan.Item("rules", i), err)
		}
	}
	if planner.mayGrow && len(table.Encode(planner.rules)) > maxRuleListBytes {
		return plan.At("rules", errRulesTooLarge)
	}
	return nil
}

// identity is what tells a rule from its namesakes.
type identity struct{ name, channel, condition, pattern, owner string }

func (r Rule) identity() identity {
	return identity{r.Name, r.Channel, string(r.Condition), r.portablePattern(), r.Owner.Email}
}

func (f Fields) identity() identity {
	id := identity{channel: blankRule(Rule{}, f).Channel}
	setText(&id.name, f.Name)
	setText(&id.condition, f.Condition)
	setText(&id.pattern, f.AgentPattern)
	setText(&id.owner, f.Owner)
	return id
}

// matchDeclared returns for each wanted rule its stored one, or a blank one, and the stored rules that are left.
// A rule that is moved in the file, or whose namesake is dropped from it, so keeps its own secrets and history.
func matchDeclared(wanted []Fields, team ruleList) (stored []Rule, unmatched ruleList) {
	// A rule that an export leaves out must not take the place of its namesake.
	unmatched = slices.SortedStableFunc(slices.Values(team), func(a, b Rule) int { return cmp.Compare(a.exportRank(), b.exportRank()) })
	stored = make([]Rule, len(wanted))
	take := func(i int, fits func(Rule) bool) {
		if at := slices.IndexFunc(unmatched, fits); at >= 0 {
			stored[i] = unmatched[at]
			unmatched = slices.Delete(unmatched, at, at+1)
		}
	}
	ids, sharing := make([]identity, len(wanted)), map[identity]int{}
	for i, f := range wanted {
		ids[i] = f.identity()
		sharing[ids[i]]++
		stored[i] = blankRule(Rule{}, f)
		stored[i].Name = ids[i].name
	}
	for i, id := range ids {
		if sharing[id] == 1 {
			take(i, func(r Rule) bool { return r.Name == id.name && r.exportRank() == 0 && r.identity() == id })
		}
	}
	for i, id := range ids {
		if stored[i].ID == "" {
			take(i, func(r Rule) bool { return r.Name == id.name && r.Channel == id.channel })
		}
	}
	return stored, unmatched
}

func (r Rule) exportRank() int {
	if r.AgentDeleted || r.OwnerRemoved {
		return 1
	}
	return 0
}
