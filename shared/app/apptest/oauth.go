package apptest

import "perch/shared/access"

// Grant gives a client the tokens that it would get if a signed-in person allowed it.
func (p *Perch) Grant(by access.Principal, clientName string) access.Tokens {
	p.T.Helper()
	consent := Must(p.Access.Consent(p.T.Context(), by, "https://client.example/metadata", clientName))
	tokens, store, err := p.Access.NewGrant(p.T.Context(), consent)
	if err == nil {
		err = p.Table.Write(p.T.Context(), store)
	}
	if err != nil {
		p.T.Fatal(err)
	}
	return tokens
}
