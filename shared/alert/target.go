package alert

import (
	"context"
	"fmt"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/fault"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// sealedTarget has the parts of a rule's target that are secret. Each is sealed by
// itself, so that one can be replaced while another cannot be read.
type sealedTarget struct {
	URL       vault.Secret[string] `json:"url,omitzero"`
	Recipient vault.Secret[string] `json:"recipient,omitzero"`
	Secret    vault.Secret[string] `json:"secret,omitzero"`
}

// targetPart is one part of a rule's target.
type targetPart struct {
	field string
	// name is what people call it.
	name   string
	value  *string
	sealed *vault.Secret[string]
	// shown is as much of value as is no secret.
	shown string
}

func (r *Rule) targetParts() []targetPart {
	shown := r.masked().Target
	if r.Target.URL == r.Kind().DefaultURL {
		shown.URL = r.Target.URL
	}
	return []targetPart{
		{field: r.ID + " url", name: "webhook URL", value: &r.Target.URL, sealed: &r.Sealed.URL, shown: shown.URL},
		{field: r.ID + " recipient", name: "routing key", value: &r.Target.Recipient, sealed: &r.Sealed.Recipient, shown: shown.Recipient},
		r.signingSecret(),
	}
}

func (r *Rule) signingSecret() targetPart {
	return targetPart{field: r.ID + " secret", name: "signing secret", value: &r.Target.Secret, sealed: &r.Sealed.Secret}
}

func (p targetPart) nameIn(r Rule) string {
	return fmt.Sprintf("the %s of alert rule '%s'", p.name, r.Name)
}

// seal moves the part's value into the vault, unless it is no secret.
func (p targetPart) seal(ctx context.Context, v *vault.Vault, item table.Key) (err error) {
	*p.sealed = vault.Secret[string]{}
	if *p.value != p.shown {
		*p.sealed, err = vault.Seal(ctx, v, vault.Place{Item: item, Field: p.field}, *p.value)
		*p.value = p.shown
	}
	return err
}

// open returns a stored rule with its whole target. The parts that cannot be read
// stay masked, and the error names the first.
func (s *Service) open(ctx context.Context, workspace string, r Rule) (opened Rule, failure error) {
	for _, part := range r.targetParts() {
		if part.sealed.IsZero() {
			continue
		}
		value, err := part.sealed.Open(ctx, s.vault, vault.Place{Item: rulesKey(workspace), Field: part.field})
		if err == nil {
			*part.value = value
		} else if failure == nil {
			failure = vault.Explain(err, part.nameIn(r))
		}
	}
	return r, failure
}

// edit returns a stored rule as f would leave it, ready to be stored. The parts of
// its target that f repeats, or leaves out, stay as they are stored.
func (s *Service) edit(ctx context.Context, by access.Principal, stored Rule, f Fields) (Rule, error) {
	was, unreadable := s.open(ctx, by.Workspace, stored)
	if unreadable != nil && !vault.IsUnreadable(unreadable) {
		return Rule{}, unreadable
	}
	r, err := s.revise(ctx, by, was, f)
	if err != nil {
		return Rule{}, err
	}
	before, kept := was.targetParts(), stored.targetParts()
	for i, part := range r.targetParts() {
		if *part.value == *before[i].value {
			*part.value = *kept[i].value
		} else if err := part.seal(ctx, s.vault, rulesKey(by.Workspace)); err != nil {
			return Rule{}, err
		}
	}
	return r, nil
}

// renewSecret gives a rule a new signing secret, and returns it.
func (s *Service) renewSecret(ctx context.Context, workspace string, r *Rule) (string, error) {
	secret := channel.NewSecret()
	r.Target.Secret = secret
	return secret, r.signingSecret().seal(ctx, s.vault, rulesKey(workspace))
}

// forShowing masks a stored rule, and notes a secret that cannot be read.
func (s *Service) forShowing(ctx context.Context, workspace string, r Rule) Rule {
	if _, err := s.open(ctx, workspace, r); vault.IsUnreadable(err) {
		unreadable, _ := fault.As(err)
		r.Unreadable = unreadable.Message
	}
	return r.masked()
}

// forSending is forDelivery with the way to the rule's secrets.
func (s *Service) forSending(workspace string, r Rule) delivery.Rule {
	rule := r.forDelivery()
	rule.Target = func(ctx context.Context) (channel.Target, error) {
		opened, err := s.open(ctx, workspace, r)
		return opened.Target, err
	}
	return rule
}

// SealRules seals the targets of the rules of format 1.
var SealRules = vault.UpgradeOf(rulesKind, sealRules)

func sealRules(ctx context.Context, v *vault.Vault, it table.Item, rules ruleList) (table.Item, error) {
	changed := false
	for i := range rules {
		for _, part := range rules[i].targetParts() {
			if !part.sealed.IsZero() || *part.value == part.shown {
				continue
			}
			if err := part.seal(ctx, v, it.Key); err != nil {
				return it, err
			}
			changed = true
		}
	}
	if !changed {
		return it, nil
	}
	return it.With(rules), nil
}

func nameRuleSecrets(it table.Item) (map[string]string, error) {
	rules, err := table.Decode[ruleList](it)
	names := map[string]string{}
	for _, r := range rules {
		for _, part := range r.targetParts() {
			names[part.field] = part.nameIn(r)
			if r.Personal { // health is for everyone, and the rule's name is not
				names[part.field] = fmt.Sprintf("the %s of %s's own alert rule %s", part.name, r.Owner.Email, r.ID)
			}
		}
	}
	return names, err
}
