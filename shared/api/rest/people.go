package rest

import (
	"context"
	"net/http"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
)

type peopleRoutes struct {
	access    *access.Service
	publicURL string
}

// PeopleRoutes are the routes of a workspace's people. publicURL is the base of the links that they give.
func PeopleRoutes(service *access.Service, publicURL string) []Route {
	p := peopleRoutes{access: service, publicURL: publicURL}
	return []Route{
		route(Spec{Pattern: "GET /people", Need: access.Manage, Summary: "List people, by address"}, p.list),
		route(Spec{Pattern: "POST /people", Need: access.Manage, Summary: "Invite a person, or replace their invitation", Status: http.StatusCreated}, p.invite),
		route(Spec{Pattern: "GET /people/{id}", Need: access.Manage, Summary: "Get a person"}, p.get),
		route(Spec{Pattern: "PATCH /people/{id}", Need: access.Manage, Summary: "Change a person's role or name"}, p.change),
		route(Spec{Pattern: "DELETE /people/{id}", Need: access.Manage, Summary: "Remove a person, and end their keys, clients and sign-ins"}, p.remove),
		route(Spec{Pattern: "POST /people/{id}/link", Need: access.Operate, Summary: "Make a link that signs in a person of any workspace once", Status: http.StatusCreated}, p.link),
	}
}

// Person is someone's place in a workspace.
type Person struct {
	ID        string                 `json:"id"`
	Email     string                 `json:"email"`
	Name      string                 `json:"name,omitempty"`
	Role      access.Role            `json:"role" enum:"member,viewer,admin"`
	Status    access.MembershipState `json:"status" enum:"invited,active,removed"`
	CreatedAt time.Time              `json:"created_at"`
	// InvitationEnds is set until the invitation is accepted.
	InvitationEnds time.Time `json:"invitation_expires_at,omitzero"`
}

func personOf(m access.Membership) Person {
	return Person{ID: m.PersonID, Email: m.Email, Name: m.Name, Role: m.Role, Status: m.State, CreatedAt: m.CreatedAt, InvitationEnds: m.InvitationEnds}
}

// PersonPath names the person of a route.
type PersonPath struct {
	ID string `path:"id" doc:"The person's id or e-mail address"`
}

func (p peopleRoutes) list(ctx context.Context, c access.Principal, in *struct {
	Removed bool `query:"include_removed" doc:"Also list those who were removed"`
}) (*list[Person], error) {
	people, err := p.access.People(ctx, c.Workspace)
	people = slices.DeleteFunc(people, func(m access.Membership) bool { return m.State == access.Removed && !in.Removed })
	rows := make([]Person, len(people))
	for i, m := range people {
		rows[i] = personOf(m)
	}
	return all(rows, err)
}

// PersonOrder is the body that invites a person.
type PersonOrder struct {
	Email string      `json:"email"`
	Name  string      `json:"name,omitempty"`
	Role  access.Role `json:"role,omitempty" enum:"member,viewer,admin" doc:"member by default"`
}

// InvitedPerson is a person with the invitation just made.
type InvitedPerson struct {
	Person
	InvitationURL string `json:"invitation_url" doc:"Shown only here. It works once, for 7 days"`
}

func (p peopleRoutes) invite(ctx context.Context, c access.Principal, in *request[PersonOrder]) (*reply[InvitedPerson], error) {
	invitation, err := p.access.Invite(ctx, c, in.Body.Email, in.Body.Name, in.Body.Role)
	return answer(InvitedPerson{Person: personOf(invitation.Membership), InvitationURL: invitation.URL(p.publicURL)}, err)
}

func (p peopleRoutes) get(ctx context.Context, c access.Principal, in *PersonPath) (*reply[Person], error) {
	m, err := p.access.FindPerson(ctx, c.Workspace, in.ID)
	return answer(personOf(m), err)
}

// PersonEdit is the body that changes a person. A field that is left out stays as it is.
type PersonEdit struct {
	Name  *string      `json:"name,omitempty"`
	Role  *access.Role `json:"role,omitempty" enum:"member,viewer,admin"`
	Email *string      `json:"email,omitempty" hidden:"true"`
}

func (p peopleRoutes) change(ctx context.Context, c access.Principal, in *struct {
	PersonPath
	Body PersonEdit
}) (*reply[Person], error) {
	if in.Body.Email != nil {
		return nil, fault.Invalid("email", "email cannot be changed here: it follows the sign-in provider. Without one, invite the new address")
	}
	m, err := p.access.ChangePerson(ctx, c, in.ID, access.PersonChange{Name: in.Body.Name, Role: in.Body.Role})
	return answer(personOf(m), err)
}

func (p peopleRoutes) remove(ctx context.Context, c access.Principal, in *PersonPath) (*nothing, error) {
	return nil, p.access.RemovePerson(ctx, c, in.ID)
}

// SignInLink signs its holder in as a person, once.
type SignInLink struct {
	Email     string    `json:"email"`
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (p peopleRoutes) link(ctx context.Context, c access.Principal, in *PersonPath) (*reply[SignInLink], error) {
	link, err := p.access.LinkFor(ctx, c, in.ID)
	return answer(SignInLink{Email: link.Email, URL: link.URL(p.publicURL), ExpiresAt: link.Until}, err)
}
