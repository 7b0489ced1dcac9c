package access

import (
	"time"

	"perch/shared/base/fault"
)

// Principal is who does something: a person, an unowned key, or Perch itself.
type Principal struct {
	Workspace string
	// ID is the person's or the unowned key's, and empty for Perch itself.
	ID string
	// Name is the person's address or the unowned key's label.
	Name string
	// Role is that of the credential, which for a person's sign-in is their own.
	Role Role
	// Owner is the person behind the credential. It is zero for an unowned key.
	Owner Owner
	// Via is how the principal proved who it is.
	Via Credential
	// Saw is the version of what the request edits, as its sender last saw it. If
	// it is empty, the edit is meant for whatever is there.
	Saw Version
}

// Owner names the person that something belongs to. Compare owners by ID, since
// an address can change. The zero value is nobody.
type Owner struct {
	ID    string `json:"id"`
	Email string `json:"email"`
}

// Credential is the proof that a request was accepted with.
type Credential struct {
	Kind CredentialKind
	// KeyID is the key that was sent, or that the sign-in was made with. For a
	// person's token it is the id of the grant.
	KeyID string
	// Label says what the key is for.
	Label string
	// SignInID is set on a person's own sign-in.
	SignInID string
	// Imported is set on a key that `perch import` brought in.
	Imported bool
	// Local is set on the admin key that `perch serve` keeps for its commands.
	Local bool
	// LapsesAt is set on a person's token where there is a provider.
	LapsesAt time.Time

	// keyHash and confirmed are those of the key, if there is one. See Service.ActsAsOwner.
	keyHash   string
	confirmed bool
}

// CredentialKind is a way to prove who is calling.
type CredentialKind string

// The kinds of credential.
const (
	ViaKey    CredentialKind = "api_key"
	ViaSignIn CredentialKind = "sign_in"
	ViaToken  CredentialKind = "oauth_token"
	ViaSystem CredentialKind = "system"
)

// System is the principal of what is done with no key: by a rule, a setting or
// the operator's terminal. The audit log shows its name.
func System(workspace, name string) Principal {
	return Principal{Workspace: workspace, Name: name, Role: Admin, Via: Credential{Kind: ViaSystem}}
}

// Can reports whether the principal has a permission.
func (p Principal) Can(need Permission) bool {
	if need == Self {
		return p.IsPerson()
	}
	switch p.Role {
	case Admin:
		return need != Operate || p.Workspace == DefaultWorkspace
	case Agent:
		return need == Read || need == Report
	case Member:
		return need == Read || need == View || need == Act
	case Viewer:
		return need == Read || need == View
	}
	return false
}

// Require refuses a principal that lacks a permission, naming what would do.
func (p Principal) Require(need Permission) error {
	switch {
	case p.Can(need):
		return nil
	case !p.IsPerson():
		return fault.Forbidden("This needs %s; this key has the role %s in workspace %s", need, p.Role, p.Workspace)
	}
	who := "an admin"
	switch need {
	case Act:
		who = "a member or an admin"
	case Operate:
		who = "an admin of the default workspace"
	}
	return fault.Forbidden("This needs %s; you have the role %s in workspace %s", who, p.Role, p.Workspace)
}

// IsPerson reports whether a person is here themselves, signed in to the
// dashboard. A key that they own does not show that: an admin may have made it.
func (p Principal) IsPerson() bool { return p.Via.SignInID != "" }

// RequirePerson refuses a principal that is not a signed-in person.
func (p Principal) RequirePerson() error { return p.Require(Self) }
