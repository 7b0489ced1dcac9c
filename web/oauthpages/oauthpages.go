// Package oauthpages has the two pages on which a person allows an OAuth client:
// the one that a client sends their browser to, and the one that takes a device's code.
package oauthpages

import (
	"embed"
	"errors"
	"html/template"
	"net/url"

	"perch/shared/access"
	"perch/shared/access/authorize"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/web/frame"
)

//go:embed templates
var templates embed.FS

type pages struct{ authorize *authorize.Service }

// Section returns the pages. A viewer may open them, to learn why they cannot allow a client.
func Section(clients *authorize.Service) frame.Section {
	p := pages{authorize: clients}
	return frame.Section{
		Templates: templates,
		Routes: []frame.Route{
			{Pattern: "GET " + v1.AuthorizePath, Need: access.View, Handle: p.ask},
			{Pattern: "POST " + v1.AuthorizePath, Need: access.Act, Handle: p.allow},
			{Pattern: "GET " + v1.DevicePath, Need: access.View, Handle: p.askForDevice},
			{Pattern: "POST " + v1.DevicePath, Need: access.Act, Handle: p.allowDevice},
			{Pattern: "POST " + v1.DevicePath + "/deny", Need: access.Act, Handle: p.denyDevice},
		},
	}
}

type consentView struct {
	*authorize.Request
	// Query is the request as it came, which the form sends back to be checked again.
	Query string
	// Deny tells the client of a refusal. Its scheme may be an application's, which the domain has checked.
	Deny template.URL
}

func (p pages) ask(r *frame.Request) (frame.Reply, error) {
	request, err := p.authorize.Read(r.Context(), p.authorize.Issuer(r.Request), r.URL.Query())
	// Anyone can register any site, so only a program on the person's own machine is told without a click.
	if refusal, ok := errors.AsType[*authorize.Error](err); ok && request != nil && request.StaysLocal() {
		return frame.Redirect{To: request.Refusal(refusal)}, nil
	}
	if err != nil {
		return nil, err
	}
	denial := request.Refusal(&authorize.Error{Code: authorize.AccessDenied, Description: "The request was denied."})
	view := consentView{Request: request, Query: r.URL.Query().Encode(), Deny: template.URL(denial)}
	return frame.Page{Template: "consent", Title: "Allow a client", Data: view, Alone: true, LeavesSite: true}, nil
}

func (p pages) allow(r *frame.Request) (frame.Reply, error) {
	params, err := url.ParseQuery(r.PostFormValue("request"))
	if err != nil {
		return nil, fault.Invalid("", "The client's request cannot be read. Start again from the client.")
	}
	request, err := p.authorize.Read(r.Context(), p.authorize.Issuer(r.Request), params)
	if err != nil {
		return nil, err
	}
	address, err := p.authorize.Allow(r.Context(), r.Principal, request)
	return frame.Redirect{To: address}, err
}

type deviceView struct {
	authorize.Device
	// Problem is why the code in the address cannot be used.
	Problem string
}

func (p pages) askForDevice(r *frame.Request) (frame.Reply, error) {
	var view deviceView
	var err error
	if code := r.Field("user_code"); code != "" {
		view.Device, err = p.authorize.Device(r.Context(), r.Principal, code)
	}
	if refusal, ok := fault.As(err); ok && refusal.Kind == fault.KindInvalid {
		view.Problem, err = refusal.Message, nil
	}
	return frame.Page{Template: "device", Title: "Allow a machine", Data: view, Alone: true}, err
}

func (p pages) allowDevice(r *frame.Request) (frame.Reply, error) {
	err := p.authorize.AllowDevice(r.Context(), r.Principal, r.Field("user_code"))
	return frame.Redirect{To: "/", Notice: "Allowed. You can go back to your terminal."}, err
}

func (p pages) denyDevice(r *frame.Request) (frame.Reply, error) {
	err := p.authorize.DenyDevice(r.Context(), r.Principal, r.Field("user_code"))
	return frame.Redirect{To: "/", Notice: "Denied. That machine has no access."}, err
}
