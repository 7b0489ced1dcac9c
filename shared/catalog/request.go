package catalog

import (
	"context"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/store/table"
)

// requestFor is what the admins are asked about a server at one of its remotes, which is zero for a package.
func (s *Service) requestFor(e Entry, remote Remote) gateway.ServerRequest {
	request := gateway.ServerRequest{
		Server: e.Name, Address: remote.URL, Description: text.Chars(e.Description, searchedChars), Repository: e.Repository, Page: s.pageOf(e.Name),
	}
	for _, p := range e.Packages {
		request.Packages = append(request.Packages, p.RegistryType+" "+p.Identifier)
	}
	return request
}

// ApproveRequested is the ask.Effect of a request for a server: it approves the server, at the address that the request showed.
func (s *Service) ApproveRequested(ctx context.Context, by access.Principal, q ask.Question) ([]table.Op, error) {
	wanted, err := s.config.Gateway.RequestedServer(ctx, by, q)
	if err != nil {
		return nil, err
	}
	e, err := s.find(ctx, wanted.Server)
	if err != nil {
		return nil, err
	}
	if wanted.Address == "" && len(e.Remotes) > 0 {
		return nil, fault.Conflict("%s had no address when it was asked for, and now has one. Look at it again before you trust it.", e.Name)
	}
	_, ops, err := s.changeGrant(ctx, by, e, GrantChange{Approved: new(true), URL: wanted.Address})
	return ops, err
}
