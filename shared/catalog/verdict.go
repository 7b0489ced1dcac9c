package catalog

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"perch/shared/base/egress"
	"perch/shared/base/text"
	"perch/shared/gateway/upstream"
)

// Verdict says whether Perch will connect to a server for a workspace.
type Verdict struct {
	Connectable bool   `json:"connectable"`
	Code        string `json:"code" enum:"ready,in_gateway,denied,needs_secrets,needs_approval,discovery_only,local_only,no_transport,private_address,plain_http,invalid_address"`
	// Reason says why not, or what may still go wrong.
	Reason string `json:"reason,omitempty"`
}

// The codes of a verdict.
const (
	Ready          = "ready"
	InGateway      = "in_gateway"
	Denied         = "denied"
	NeedsSecrets   = "needs_secrets"
	NeedsApproval  = "needs_approval"
	PolicyForbids  = "discovery_only"
	LocalOnly      = "local_only"
	NoTransport    = "no_transport"
	PrivateAddress = "private_address"
	PlainHTTP      = "plain_http"
	InvalidAddress = "invalid_address"
)

func refuse(code, format string, args ...any) Verdict {
	return Verdict{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// A route is the best of a server's remotes for one workspace.
type route struct {
	Verdict
	remote Remote
	// secrets are those that may go to remote.
	secrets  map[string]string
	endpoint upstream.Endpoint
}

// A judge returns why an address may not be dialled, or nil.
type judge func(*url.URL) *egress.Refusal

// lookUp judges by what a name resolves to, as the dialler will.
func (s *Service) lookUp(ctx context.Context) judge {
	return func(u *url.URL) *egress.Refusal {
		refusal := s.config.Guard.Glance(u)
		if (refusal == nil || refusal.Plain) && s.config.Guard.Check(ctx, "url", u.Scheme+"://"+u.Host) == nil {
			return nil
		}
		return cmp.Or(refusal, &egress.Refusal{Host: u.Hostname()})
	}
}

func (s *Service) route(e Entry, policy Policy, g grant, check judge) route {
	if len(e.Remotes) == 0 {
		return route{Verdict: e.localVerdict(policy, g)}
	}
	// Once admins have chosen an origin, the server's other addresses are not tried.
	remotes := slices.DeleteFunc(slices.Clone(e.Remotes), func(r Remote) bool { return r.origin(g.Secrets) != g.Origin })
	moved := len(remotes) == 0 && g.Server != ""
	if len(remotes) == 0 {
		remotes, g = slices.Clone(e.Remotes), grant{}
	}
	slices.SortStableFunc(remotes, func(a, b Remote) int { return cmp.Compare(b.Transport, a.Transport) }) // sse last
	var best route
	for i, remote := range remotes {
		r := route{remote: remote, secrets: g.Secrets, endpoint: remote.endpoint(g.Secrets)}
		r.Verdict = r.judge(policy, g.Approved, check)
		if len(g.unreadable) > 0 && (r.Connectable || r.Code == NeedsSecrets) {
			r.Verdict = refuse(NeedsSecrets, "%s.", g.explainUnreadable())
		}
		if i == 0 || r.nearness() > best.nearness() {
			best = r
		}
	}
	if moved {
		best.Reason = join("It has moved since an admin approved it or bound secrets to it, so neither applies.", best.Reason)
	}
	return best
}

// nearness orders routes by how little it takes to use them.
func (r route) nearness() int {
	return slices.Index([]string{PolicyForbids, NeedsApproval, NeedsSecrets, Ready}, r.Code)
}

// judge names no host: part of one may come from a secret.
func (r route) judge(policy Policy, approved bool, check judge) Verdict {
	required, optional := r.remote.lacking(r.secrets)
	if origin := r.remote.origin(r.secrets); !Slot.MatchString(origin) {
		u, err := url.Parse(origin)
		if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
			return refuse(InvalidAddress, "Its address is not an https URL.")
		}
		if refusal := check(u); refusal != nil && refusal.Plain {
			return refuse(PlainHTTP, "Its address is plain http, which is allowed only for hosts in PERCH_ALLOW_HOSTS.")
		} else if refusal != nil {
			return refuse(PrivateAddress, "Its address is private, which is allowed only for hosts in PERCH_ALLOW_HOSTS.")
		}
	} else if len(required) == 0 {
		return refuse(InvalidAddress, "Its address has a slot that the entry does not explain.")
	}
	if refusal, ok := policy.refusal(approved); ok {
		return refusal
	}
	if len(required) > 0 {
		return refuse(NeedsSecrets, "An admin must first give it %s.", text.Chars(strings.Join(required, ", "), rowChars))
	}
	ready := Verdict{Connectable: true, Code: Ready}
	if len(optional) > 0 && len(r.secrets) == 0 {
		ready.Reason = fmt.Sprintf("It may want %s, which an admin can give it.", text.Chars(strings.Join(optional, ", "), rowChars))
	}
	return ready
}

func (p Policy) refusal(approved bool) (Verdict, bool) {
	switch {
	case p == DiscoveryOnly:
		return refuse(PolicyForbids, "This workspace's policy is discovery only."), true
	case p == ApprovedOnly && !approved:
		return refuse(NeedsApproval, "This workspace uses only servers that an admin has approved. Ask an admin to approve it on Perch's Catalog page."), true
	}
	return Verdict{}, false
}

func (e Entry) localVerdict(policy Policy, g grant) Verdict {
	if len(e.Packages) == 0 {
		return refuse(NoTransport, "It lists no address and no package.")
	}
	if refusal, ok := policy.refusal(g.Approved && g.Origin == ""); ok {
		return refusal
	}
	if !slices.ContainsFunc(e.Packages, func(p Package) bool { return p.Transport == "stdio" }) {
		return refuse(LocalOnly, "It is a package to host yourself, and then add to the gateway.")
	}
	return refuse(LocalOnly, "It is a package, which only perch connect runs, if the user's own settings allow it.")
}
