"""An MCP server behind the Python SDK's own authorization. sdktest.go describes it.

Usage: python server.py PORT TOKEN_SECONDS
"""

import secrets
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

PORT, TOKEN_SECONDS = int(sys.argv[1]), int(sys.argv[2])
ORIGIN = f"http://127.0.0.1:{PORT}"
SCOPES = ["tools"]


@dataclass
class Grant:
    code: AuthorizationCode
    refresh_token: str = ""
    ended: bool = False


clients: dict[str, OAuthClientInformationFull] = {}
requests: dict[str, tuple[str, AuthorizationParams]] = {}
codes: dict[str, AuthorizationCode] = {}
access_tokens: dict[str, tuple[Grant, AccessToken]] = {}
refresh_tokens: dict[str, Grant] = {}
grants: list[Grant] = []
issued: list[str] = []
counts: Counter[str] = Counter()


def issue(grant: Grant) -> OAuthToken:
    code = grant.code
    access = AccessToken(
        token=secrets.token_hex(),
        client_id=code.client_id,
        scopes=code.scopes,
        expires_at=int(time.time()) + TOKEN_SECONDS,
        resource=code.resource,
        subject=code.subject,
    )
    grant.refresh_token = secrets.token_hex()
    access_tokens[access.token] = (grant, access)
    refresh_tokens[grant.refresh_token] = grant
    issued.extend([access.token, grant.refresh_token])
    return OAuthToken(access_token=access.token, refresh_token=grant.refresh_token, expires_in=TOKEN_SECONDS)


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        clients[client_info.client_id] = client_info
        if client_info.client_secret:
            issued.append(client_info.client_secret)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        request_id = secrets.token_hex()
        requests[request_id] = (client.client_id, params)
        return f"{ORIGIN}/consent?request={request_id}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return codes.get(authorization_code)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        grants.append(Grant(codes.pop(authorization_code.code)))
        return issue(grants[-1])

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        grant = refresh_tokens.get(refresh_token)
        if grant and grant.refresh_token != refresh_token:
            grant.ended = True
        if not grant or grant.ended:
            return None
        return RefreshToken(token=refresh_token, client_id=grant.code.client_id, scopes=grant.code.scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        counts["refreshes"] += 1
        return issue(refresh_tokens[refresh_token.token])

    async def load_access_token(self, token: str) -> AccessToken | None:
        grant, access = access_tokens.get(token, (None, None))
        return access if grant and not grant.ended else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        access_tokens.pop(token.token, None)
        if token.token in refresh_tokens:
            refresh_tokens[token.token].ended = True


server = MCPServer(
    "python",
    log_level="WARNING",
    auth_server_provider=Provider(),
    auth=AuthSettings(
        issuer_url=ORIGIN,
        resource_server_url=f"{ORIGIN}/mcp",
        validate_token_resource=True,
        required_scopes=SCOPES,
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=SCOPES, default_scopes=SCOPES),
        revocation_options=RevocationOptions(enabled=True),
    ),
)


@server.tool(structured_output=False)
async def whoami() -> str:
    """Says whose token the call came with."""
    counts["calls"] += 1
    token = get_access_token()
    return str(token and token.subject)


@server.custom_route("/consent", methods=["GET"])
async def ask(request: Request) -> Response:
    request_id = request.query_params.get("request", "")
    if request_id not in requests:
        return Response(status_code=404)
    return HTMLResponse(Path("consent.html").read_text().replace("REQUEST", request_id))


@server.custom_route("/consent", methods=["POST"])
async def decide(request: Request) -> Response:
    form = await request.form()
    client_id, params = requests.pop(str(form["request"]))
    if form["decision"] != "allow":
        back = construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        return RedirectResponse(back, status_code=303)
    code = AuthorizationCode(
        code=secrets.token_hex(),
        scopes=params.scopes or [],
        expires_at=time.time() + 300,
        client_id=client_id,
        code_challenge=params.code_challenge,
        redirect_uri=params.redirect_uri,
        redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
        resource=params.resource,
        subject=str(form["user"]),
    )
    codes[code.code] = code
    back = construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)
    return RedirectResponse(back, status_code=303)


@server.custom_route("/test/seen", methods=["GET"])
async def seen(request: Request) -> Response:
    in_force = sum(not grant.ended for grant in grants)
    return JSONResponse({**counts, "registrations": len(clients), "grants": in_force, "issued": issued})


@server.custom_route("/test/expire", methods=["POST"])
async def expire(request: Request) -> Response:
    for _, access in access_tokens.values():
        access.expires_at = 1
    return Response(status_code=204)


@server.custom_route("/test/withdraw", methods=["POST"])
async def withdraw(request: Request) -> Response:
    for grant in grants:
        if grant.code.subject == request.query_params["user"]:
            grant.ended = True
    return Response(status_code=204)


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=PORT, log_level="warning")
