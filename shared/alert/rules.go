package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"perch/shared/base/text"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// createdRule is the audited action of a rule that is made here.
const createdRule = "created alert rule"

var (
	errNoRule     = fault.NotFound("Alert rule not found")
	errRuleExists = fault.Conflict("An alert rule has this id already")
	idForm        = text.LazyRegexp(`^[A-Za-z0-9_-]{1,64}$`)
)

// ruleList is a workspace's rules, newest first. They share one item, so that
// a change is matched against the current rules in one read.
type ruleList []Rule

// Position is the rule's place in its list, which deleting others does not change.
func (r Rule) Position() string {
	return fmt.Sprintf("%s#%012d", r.CreatedAt.Format("20060102150405.000000000"), r.Serial)
}

// number gives a Serial to each rule that has none: a new one, or those of format 1.
func (rules ruleList) number() {
	last := 0
	for i := range rules {
		last = max(last, rules[i].Serial)
	}
	for i := range rules {
		rules[i].Serial = cmp.Or(rules[i].Serial, last+len(rules)-i)
	}
}

func (rules ruleList) index(id string) int {
	for i := range rules { // a Rule is too large to copy for each comparison
		if rules[i].ID == id {
			return i
		}
	}
	return -1
}

func (rules ruleList) find(id string) (Rule, bool) {
	if i := rules.index(id); i >= 0 {
		return rules[i], true
	}
	return Rule{}, false
}

// watching returns as much of the rules as decides what is said of runs that
// are under way, even if they report nothing more.
func (rules ruleList) watching() (parts []Rule) {
	for _, r := range rules {
		if r.Enabled && (r.Condition.Silence() || r.Condition == OnWaiting || r.Condition == OnLooping || (r.Condition == OnBudget && r.Period == "")) {
			r.Name, r.MutedUntil, r.Target, r.Sealed = "", time.Time{}, channel.Target{}, sealedTarget{}
			parts = append(parts, r)
		}
	}
	return parts
}

// decodeRules returns the rules in an item. They are shared: copy to change them.
func (s *Service) decodeRules(it table.Item) (ruleList, error) {
	hash := maphash.Bytes(s.seed, it.Data) // a restore seals the data again, and keeps the version
	if rules, ok := s.decoded.Get(hash); ok {
		return rules, nil
	}
	rules, err := table.Decode[ruleList](it)
	if err == nil {
		rules.number()
		s.decoded.Add(hash, rules)
	}
	return rules, err
}

// read returns a workspace's rules and, from the same call, the items at keys.
func (s *Service) read(ctx context.Context, workspace string, keys ...table.Key) (ruleList, []table.Item, error) {
	items, err := s.table.Get(ctx, append(slices.Clip(keys), rulesKey(workspace))...)
	if err != nil {
		return nil, nil, fmt.Errorf("read alert rules: %w", err)
	}
	rules, err := s.decodeRules(items[len(keys)])
	return rules, items[:len(keys)], err
}

func (s *Service) readForDelivery(ctx context.Context, workspace string, keys ...table.Key) (delivery.FindRule, []table.Item, error) {
	rules, items, err := s.read(ctx, workspace, keys...)
	return func(id string) (delivery.Rule, bool) {
		r, found := rules.find(id)
		if !found {
			return delivery.Rule{}, false
		}
		return s.forSending(workspace, r), true
	}, items, err
}

// loadToChange returns a rule as it is stored, if the principal may change it.
func (s *Service) loadToChange(ctx context.Context, by access.Principal, id string) (Rule, error) {
	rules, _, err := s.read(ctx, by.Workspace)
	if err != nil {
		return Rule{}, err
	}
	i, err := rules.changeable(by, id)
	if err != nil {
		return Rule{}, err
	}
	return rules[i], nil
}

// CreateRule adds a rule, which is personal unless an admin makes it. On a signed
// channel it also returns the signing secret, which cannot be read again.
func (s *Service) CreateRule(ctx context.Context, by access.Principal, f Fields) (r Rule, secret string, err error) {
	r, secret, err = s.add(ctx, by, createdRule, s.newRule(by), f)
	return r.masked(), secret, err
}

func (s *Service) newRule(by access.Principal) Rule {
	r := Rule{ID: uuid.NewString(), CreatedAt: s.now().UTC()}
	if !by.Can(access.Manage) {
		r.Personal, r.Owner = true, by.Owner
	}
	return r
}

// ImportRule adds a rule that was made elsewhere, with its own id and time. It
// reports false, and changes nothing, if the workspace has that id already.
func (s *Service) ImportRule(ctx context.Context, by access.Principal, id string, createdAt time.Time, f Fields) (added bool, err error) {
	if !idForm().MatchString(id) {
		return false, fault.Invalid("id", "A rule's id must be up to 64 letters, digits, - and _")
	}
	if _, err := s.loadToChange(ctx, by, id); !fault.Is(err, fault.KindNotFound) {
		return false, err
	}
	_, _, err = s.add(ctx, by, "imported alert rule", Rule{ID: id, CreatedAt: createdAt.UTC()}, f)
	if errors.Is(err, errRuleExists) {
		return false, nil
	}
	return err == nil, err
}

// blankRule gives a new rule its defaults, and the channel of f.
func blankRule(r Rule, f Fields) Rule {
	r.Enabled, r.SilenceMinutes, r.Channel = true, DefaultMinutes, "discord"
	setText(&r.Channel, f.Channel)
	return r
}

// draft returns a new rule, ready to be stored.
func (s *Service) draft(ctx context.Context, by access.Principal, blank Rule, f Fields) (r Rule, secret string, err error) {
	r, err = s.edit(ctx, by, blankRule(blank, f), f)
	if err == nil && r.Kind().Signed {
		secret, err = s.renewSecret(ctx, by.Workspace, &r)
	}
	return r, secret, err
}

func (s *Service) add(ctx context.Context, by access.Principal, action string, blank Rule, f Fields) (r Rule, secret string, err error) {
	r, secret, err = s.draft(ctx, by, blank, f)
	if err != nil {
		return Rule{}, "", err
	}
	if err := s.rewrite(ctx, by, s.adding(by, action, r)); err != nil {
		return Rule{}, "", err
	}
	return r, secret, nil
}

// revise returns the rule as f would leave it, if it could be saved. It checks
// only a target or an agent that changes, so a rule can always be switched off.
func (s *Service) revise(ctx context.Context, by access.Principal, was Rule, f Fields) (Rule, error) {
	r, err := was.with(f)
	if err != nil {
		return r, err
	}
	kind, err := channel.Find(r.Channel)
	if err != nil {
		return r, err
	}
	if r.Owner, err = s.reviseOwner(ctx, by, was, f.Owner); err != nil {
		return r, err
	}
	if err := addressToSelf(by, was, &r); err != nil {
		return r, err
	}
	if r.periodic() && r.terms() != was.terms() {
		r.Revision = max(s.now().UnixMilli(), was.Revision+1)
	}
	r.Target.URL = cmp.Or(r.Target.URL, kind.DefaultURL)
	if r.Target != was.Target || was.Target == (channel.Target{}) {
		if r.Target.URL != "" && kind.URLHint != "" {
			err = s.guard.Check(ctx, "webhook_url", r.Target.URL)
		}
		if strings.HasSuffix(r.Target.URL, "…") {
			err = fault.Invalid("webhook_url", "webhook_url is a masked URL; give the whole one")
		}
		if err := fault.First(err, s.sender.Check(kind, r.Target)); err != nil {
			return r, err
		}
	}
	if r.AgentID != "" && r.AgentID != was.AgentID {
		if _, err = s.fleet.Profile(ctx, by.Workspace, r.AgentID); fault.Is(err, fault.KindNotFound) {
			err = fault.Invalid("agent_id", "agent_id '%s' is not the id of an agent; to match by name, use agent_pattern", r.AgentID)
		}
	}
	return r, err
}

// UpdateRule changes the fields that f sets. Pending deliveries go to the new target.
func (s *Service) UpdateRule(ctx context.Context, by access.Principal, id string, f Fields) (Rule, error) {
	edit := s.updating(by, id, f)
	if err := s.rewrite(ctx, by, edit); err != nil {
		return Rule{}, err
	}
	return s.show(ctx, by.Workspace, *edit.subject)
}

// follow brings forward the work that an edit makes due. The rule stands
// either way and that work would come in its own time, so a failure is only logged.
func (s *Service) follow(ctx context.Context, workspace string, was, r Rule) {
	var errs []error
	muteShortened := was.Muted(s.now()) && r.MutedUntil.Before(was.MutedUntil)
	if muteShortened {
		errs = append(errs, s.releaseMuted(ctx, workspace))
	}
	if muteShortened || (r.Enabled && !was.Enabled) {
		errs = append(errs, s.Deliveries.Release(ctx, workspace, r.ID))
	}
	if r.Target != was.Target || r.Sealed != was.Sealed {
		errs = append(errs, s.Deliveries.RetryNow(ctx, workspace, r.ID))
	}
	if err := fault.First(errs...); err != nil {
		s.log.ErrorContext(ctx, "saved alert rule takes effect late", "rule_id", r.ID, "err", err)
	}
}

// RotateSecret gives a signed rule a new secret, and returns it. The old one stops at once.
func (s *Service) RotateSecret(ctx context.Context, by access.Principal, id string) (r Rule, secret string, err error) {
	var was Rule
	change := func(ctx context.Context, rules ruleList, _ *room) (ruleList, error) {
		i, err := rules.changeable(by, id)
		if err != nil {
			return nil, err
		}
		if !rules[i].Kind().Signed {
			return nil, fault.Conflict("%s messages are not signed, so this rule has no secret", rules[i].Channel)
		}
		was = rules[i]
		secret, err = s.renewSecret(ctx, by.Workspace, &rules[i])
		r = rules[i]
		return rules, err
	}
	err = s.rewrite(ctx, by, ruleEdit{action: "replaced the secret of alert rule", subject: &r, change: change})
	if err != nil {
		return Rule{}, "", err
	}
	s.follow(ctx, by.Workspace, was, r)
	return r.masked(), secret, nil
}

// DeleteRule removes a rule, its history and whatever it has yet to send.
func (s *Service) DeleteRule(ctx context.Context, by access.Principal, id string) (Rule, error) {
	edit := s.deleting(by, id)
	err := s.rewrite(ctx, by, edit)
	return edit.subject.masked(), err
}

// Prune deletes the history of a workspace's rules that is past the retention.
func (s *Service) Prune(ctx context.Context, workspace string) error {
	rules, _, err := s.read(ctx, workspace)
	for _, r := range rules {
		if err := s.Deliveries.Prune(ctx, workspace, r.ID); err != nil {
			return fmt.Errorf("prune the history of rule %q: %w", r.Name, err)
		}
	}
	return err
}

// TestRule sends a test message now, even if the rule is disabled or muted.
func (s *Service) TestRule(ctx context.Context, by access.Principal, id string) (delivery.Attempt, error) {
	r, err := s.loadToChange(ctx, by, id)
	if err != nil {
		return delivery.Attempt{}, err
	}
	return s.test(ctx, by.Workspace, r)
}
