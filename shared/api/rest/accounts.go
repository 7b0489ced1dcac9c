package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/gateway"
)

type accountRoutes struct{ gateway *gateway.Service }

// AccountRoutes are the routes of the accounts with which Perch signs in to
// servers. Connecting one takes a browser. A catalog server's name has its slash as %2F.
func AccountRoutes(servers *gateway.Service) []Route {
	a := accountRoutes{gateway: servers}
	return []Route{
		route(Spec{Pattern: "GET /accounts", Need: access.Read, Summary: "List your accounts on servers, with the links that connect them"}, a.own),
		route(Spec{Pattern: "DELETE /accounts/{name}", Need: access.Report, Summary: "Disconnect your account on a server"}, a.disconnectOwn),
		route(Spec{Pattern: "GET /servers/{name}/accounts", Need: access.View, Summary: "List who is connected to a server"}, a.onServer),
		route(Spec{Pattern: "DELETE /servers/{name}/accounts/{holder}", Need: access.Manage, Summary: "Disconnect anyone's account on a server"}, a.disconnect),
	}
}

func (a accountRoutes) own(ctx context.Context, c access.Principal, _ *nothing) (*list[gateway.Account], error) {
	return all(a.gateway.Accounts(ctx, c))
}

func (a accountRoutes) disconnectOwn(ctx context.Context, c access.Principal, in *ByName) (*reply[gateway.Disconnected], error) {
	return answer(a.gateway.DisconnectOwn(ctx, c, in.Name))
}

func (a accountRoutes) onServer(ctx context.Context, c access.Principal, in *ByName) (*list[gateway.Account], error) {
	return all(a.gateway.ServerAccounts(ctx, c.Workspace, in.Name))
}

func (a accountRoutes) disconnect(ctx context.Context, c access.Principal, in *struct {
	ByName
	Holder string `path:"holder" doc:"A person's e-mail address or id, or shared"`
}) (*reply[gateway.Disconnected], error) {
	return answer(a.gateway.Disconnect(ctx, c, in.Name, in.Holder))
}
