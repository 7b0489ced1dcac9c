package frame

import (
	"crypto/cipher"
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"perch/shared/base/fault"
	"perch/shared/base/seal"
)

// A template never writes a secret back into its field, and an empty field
// often means "keep the saved one". So a form that is shown again carries each
// secret that was typed in a hidden field beside it, sealed under the sign-in.
const keptPrefix = "form_kept."

func (r *Request) keptCipher() cipher.AEAD { return seal.Under("kept field", r.token) }

// keepSecrets adds those hidden fields, for the inputs that were filled and that have no value now.
func (r *Request) keepSecrets(form *html.Node) {
	if r.Role == "" { // a stranger has nothing to seal under
		return
	}
	for _, input := range elements(form, atom.Input) {
		name := attribute(input, "name")
		typed := r.Form.Get(name)
		takesText := slices.Contains([]string{"", "text", "password", "url"}, attribute(input, "type"))
		if !takesText || attributeIndex(input, "value") >= 0 || strings.TrimSpace(typed) == "" {
			continue
		}
		sealed := r.keptCipher().Seal(nil, nil, []byte(typed), []byte(name))
		input.Parent.AppendChild(&html.Node{Type: html.ElementNode, Data: "input", DataAtom: atom.Input, Attr: []html.Attribute{
			{Key: "type", Val: "hidden"},
			{Key: "name", Val: keptPrefix + name},
			{Key: "value", Val: base64.RawURLEncoding.EncodeToString(sealed)},
		}})
		if r.returned.blames(name) {
			setAttribute(input, "placeholder", "Type it again")
			setAttribute(input, "required", "")
		} else {
			setAttribute(input, "placeholder", "What you typed is kept")
			removeAttribute(input, "required")
		}
	}
}

// restoreSecrets fills each field that was left empty with what was kept for it.
func (r *Request) restoreSecrets() (err error) {
	for name, kept := range r.Fields(keptPrefix) {
		if r.Field(name) != "" {
			continue
		}
		sealed, _ := base64.RawURLEncoding.DecodeString(kept) // what is mangled does not open
		typed, openErr := r.keptCipher().Open(nil, nil, sealed, []byte(name))
		if openErr != nil {
			err = fault.Invalid(name, "%s was typed under another sign-in; type it again", name)
			continue
		}
		r.Form.Set(name, string(typed))
		r.PostForm.Set(name, string(typed))
	}
	return err
}
