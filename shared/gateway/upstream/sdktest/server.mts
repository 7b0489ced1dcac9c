// An MCP server behind the TypeScript SDK's own authorization. sdktest.go describes it.
// Usage: node server.mts PORT TOKEN_SECONDS
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import express, { type Response } from "express";
import { InvalidGrantError, InvalidTargetError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import type { AuthorizationParams, OAuthServerProvider } from "@modelcontextprotocol/sdk/server/auth/provider.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { OAuthClientInformationFull, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";

const port: number = Number(process.argv[2]);
const tokenSeconds: number = Number(process.argv[3]);
const origin = new URL(`http://127.0.0.1:${port}`);
const resource = new URL("/mcp", origin);
const scopes: string[] = ["tools"];
const consentPage: string = readFileSync("consent.html", "utf8");

interface Request {
  clientId: string;
  params: AuthorizationParams;
}

interface Grant extends Request {
  user: string;
  refreshToken?: string;
  ended: boolean;
}

const clients = new Map<string, OAuthClientInformationFull>();
const requests = new Map<string, Request>();
const codes = new Map<string, Grant>();
const accessTokens = new Map<string, { grant: Grant; expiresAt: number }>();
const refreshTokens = new Map<string, Grant>();
const sessions = new Map<string, StreamableHTTPServerTransport>();
const grants: Grant[] = [];
const issued: string[] = [];
const counts = { refreshes: 0, calls: 0, sessions: 0 };

function issue(grant: Grant, wanted?: URL): OAuthTokens {
  if (wanted?.href !== resource.href) throw new InvalidTargetError("The request must name this resource");
  const accessToken = randomUUID();
  grant.refreshToken = randomUUID();
  accessTokens.set(accessToken, { grant, expiresAt: Date.now() / 1000 + tokenSeconds });
  refreshTokens.set(grant.refreshToken, grant);
  issued.push(accessToken, grant.refreshToken);
  return { access_token: accessToken, refresh_token: grant.refreshToken, token_type: "bearer", expires_in: tokenSeconds };
}

function grantOfCode(client: OAuthClientInformationFull, code: string): Grant {
  const grant = codes.get(code);
  if (grant?.clientId !== client.client_id) throw new InvalidGrantError("Unknown code");
  return grant;
}

const provider: OAuthServerProvider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient(registered) {
      const client = registered as OAuthClientInformationFull; // the SDK has given it an id
      clients.set(client.client_id, client);
      if (client.client_secret) issued.push(client.client_secret);
      return client;
    },
  },
  async authorize(client, params, response: Response) {
    const id = randomUUID();
    requests.set(id, { clientId: client.client_id, params });
    response.redirect(`/consent?request=${id}`);
  },
  async challengeForAuthorizationCode(client, code) {
    return grantOfCode(client, code).params.codeChallenge;
  },
  async exchangeAuthorizationCode(client, code, _verifier, redirectUri, wanted) {
    const grant = grantOfCode(client, code);
    codes.delete(code);
    if (redirectUri !== grant.params.redirectUri) throw new InvalidGrantError("Another redirect_uri");
    grants.push(grant);
    return issue(grant, wanted);
  },
  async exchangeRefreshToken(client, token, _scopes, wanted) {
    const grant = refreshTokens.get(token);
    if (grant?.clientId !== client.client_id) throw new InvalidGrantError("Unknown refresh token");
    grant.ended ||= grant.refreshToken !== token;
    if (grant.ended) throw new InvalidGrantError("The grant has ended");
    counts.refreshes++;
    return issue(grant, wanted);
  },
  async verifyAccessToken(token) {
    const found = accessTokens.get(token);
    if (!found || found.grant.ended) throw new InvalidTokenError("Unknown token");
    const { clientId, params, user } = found.grant;
    return { token, clientId, scopes: params.scopes ?? [], expiresAt: found.expiresAt, resource: params.resource, extra: { user } };
  },
  async revokeToken(client, { token }) {
    const grant = refreshTokens.get(token);
    if (grant?.clientId === client.client_id) grant.ended = true;
    accessTokens.delete(token);
  },
};

async function openSession(): Promise<StreamableHTTPServerTransport> {
  const server = new McpServer({ name: "typescript", version: "1" });
  server.registerTool("whoami", { description: "Says whose token the call came with." }, ({ authInfo }) => {
    counts.calls++;
    return { content: [{ type: "text", text: String(authInfo?.extra?.user) }] };
  });
  const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized(id: string): void {
      counts.sessions++;
      sessions.set(id, transport);
    },
  });
  await server.connect(transport);
  return transport;
}

const app = express();
const unlimited = { rateLimit: false } as const;
app.use(mcpAuthRouter({
  provider, issuerUrl: origin, resourceServerUrl: resource, scopesSupported: scopes,
  authorizationOptions: unlimited, tokenOptions: unlimited, clientRegistrationOptions: unlimited, revocationOptions: unlimited,
}));

app.get("/consent", (request, response) => {
  const id = String(request.query.request);
  if (requests.has(id)) response.type("html").send(consentPage.replace("REQUEST", id));
  else response.sendStatus(404);
});

app.post("/consent", express.urlencoded(), (request, response) => {
  const asked = requests.get(request.body.request);
  if (!asked) return void response.sendStatus(404);
  requests.delete(request.body.request);
  const back = new URL(asked.params.redirectUri);
  if (asked.params.state) back.searchParams.set("state", asked.params.state);
  if (request.body.decision === "allow") {
    const code = randomUUID();
    codes.set(code, { ...asked, user: request.body.user, ended: false });
    back.searchParams.set("code", code);
  } else {
    back.searchParams.set("error", "access_denied");
  }
  response.redirect(303, back.href);
});

const guard = requireBearerAuth({
  verifier: provider, requiredScopes: scopes, expectedResource: resource, resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(resource),
});
app.all("/mcp", guard, async (request, response) => {
  const id = request.header("mcp-session-id");
  const transport = id ? sessions.get(id) : await openSession();
  if (transport) await transport.handleRequest(request, response);
  else response.sendStatus(404);
});

app.get("/test/seen", (_request, response) => {
  response.json({ ...counts, registrations: clients.size, grants: grants.filter((grant) => !grant.ended).length, issued });
});

app.post("/test/expire", (_request, response) => {
  for (const token of accessTokens.values()) token.expiresAt = 1;
  response.sendStatus(204);
});

app.post("/test/withdraw", (request, response) => {
  for (const grant of grants) grant.ended ||= grant.user === request.query.user;
  response.sendStatus(204);
});

app.listen(port, "127.0.0.1");
