package access

import "perch/shared/base/fault"

// Principal is who does something: a key, or Perch itself.
type Principal struct {
	Workspace string
	// ID is empty for Perch itself.
	ID   string
	Name string
	Role Role
	// Owner is the person behind the credential. It is zero for an unowned key.
	Owner Owner
	// Via is how the principal proved who it is.
	Via Credential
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
	// KeyID is the key that was sent, or that the sign-in was made with.
	KeyID string
	// Imported is set on a key that `perch import` brought in.
	Imported bool
}

// CredentialKind is a way to prove who is calling.
type CredentialKind string

// The kinds of credential.
const (
	ViaKey    CredentialKind = "api_key"
	ViaSignIn CredentialKind = "sign_in"
	ViaSystem CredentialKind = "system"
)

// System is the principal of what is done with no key: by a rule, a setting or
// the operator's terminal. The audit list shows its name.
func System(workspace, name string) Principal {
	return Principal{Workspace: workspace, Name: name, Role: Admin, Via: Credential{Kind: ViaSystem}}
}

// Can reports whether the principal has a permission.
func (p Principal) Can(need Permission) bool {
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

// Require refuses a principal that lacks a permission, naming the key that would do.
func (p Principal) Require(need Permission) error {
	if p.Can(need) {
		return nil
	}
	return fault.Forbidden("This needs %s; this key has the role %s in workspace %s", need, p.Role, p.Workspace)
}
