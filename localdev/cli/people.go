package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"perch/localdev/client"
	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/base/urlpath"
)

type peopleCommand struct {
	List   listPeopleCommand   `cmd:"" default:"withargs" help:"List the workspace's people."`
	Invite invitePersonCommand `cmd:"" help:"Print a link with which someone joins."`
	Edit   editPersonCommand   `cmd:"" help:"Change someone's role or name."`
	Remove removePersonCommand `cmd:"" help:"Remove someone, and end their keys, clients and sign-ins."`
	Link   signInLinkCommand   `cmd:"" help:"Print a link that signs someone in again."`
}

func personPath(person string) string { return "/people/" + urlpath.Segment(person) }

type listPeopleCommand struct {
	All bool `help:"Also list those who were removed."`
}

func (listPeopleCommand) Help() string { return "Example:\n\n  perch people list" }

func (c listPeopleCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	people, err := client.Get[[]rest.Person](ctx, perch, fmt.Sprintf("/people?include_removed=%t", c.All))
	if err != nil {
		return err
	}
	if len(people) == 0 {
		fmt.Fprintln(env.Stdout, "Nobody yet. Invite someone with: perch people invite EMAIL")
		return nil
	}
	rows := [][]string{{"ID", "E-MAIL", "ROLE", "STATUS", "NAME"}}
	for _, p := range people {
		rows = append(rows, []string{p.ID, p.Email, string(p.Role), string(p.Status), p.Name})
	}
	return printTable(env.Stdout, rows)
}

type invitePersonCommand struct {
	Email string      `arg:"" help:"Their e-mail address."`
	Role  access.Role `placeholder:"ROLE" help:"member (the default), viewer or admin."`
	Name  string      `help:"Their name."`
}

func (invitePersonCommand) Help() string {
	return "Example:\n\n  perch people invite ada@example.com --role admin"
}

func (c invitePersonCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	invited, err := client.Post[rest.InvitedPerson](ctx, perch, "/people", rest.PersonOrder{Email: c.Email, Name: c.Name, Role: c.Role})
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stderr, "Send this to %s. It works once, until %s UTC:\n", oneLine(invited.Email), invited.InvitationEnds.Format(time.DateTime))
	fmt.Fprintln(env.Stdout, invited.InvitationURL)
	return nil
}

type editPersonCommand struct {
	Person string       `arg:"" help:"Their e-mail address or id."`
	Role   *access.Role `placeholder:"ROLE" help:"member, viewer or admin."`
	Name   *string      `help:"Their name."`
}

func (editPersonCommand) Help() string {
	return "Example:\n\n  perch people edit ada@example.com --role viewer"
}

func (c editPersonCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if c.Role == nil && c.Name == nil {
		return errors.New("say what to change, with --role or --name")
	}
	request := client.Request{Method: http.MethodPatch, Path: personPath(c.Person), Body: rest.PersonEdit{Name: c.Name, Role: c.Role}}
	person, err := client.Do[rest.Person](ctx, perch, request)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "Saved. %s has the role %s.\n", oneLine(person.Email), person.Role)
	return nil
}

type removePersonCommand struct {
	Person string `arg:"" help:"Their e-mail address or id."`
}

func (removePersonCommand) Help() string { return "Example:\n\n  perch people remove ada@example.com" }

func (c removePersonCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: personPath(c.Person)}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Removed. Their keys, clients and sign-ins in this workspace end within 10 seconds. Their history stays.")
	return nil
}

type signInLinkCommand struct {
	Person string `arg:"" help:"Their e-mail address or id. They can be of any workspace."`
}

func (signInLinkCommand) Help() string {
	return "This needs an admin key of the default workspace.\n\nExample:\n\n  perch people link ada@example.com"
}

func (c signInLinkCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	link, err := client.Post[rest.SignInLink](ctx, perch, personPath(c.Person)+"/link", nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stderr, "This signs in as %s. It works once, until %s UTC:\n", oneLine(link.Email), link.ExpiresAt.Format(time.DateTime))
	fmt.Fprintln(env.Stdout, link.URL)
	return nil
}
