// @ts-check
// Signs in to Perch with the official TypeScript SDK: client.mjs NODE_MODULES URL ERA AGENT_ID.
import assert from "node:assert";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [modules, url, era, agentId] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = createRequire(`${modules}/`)("@modelcontextprotocol/client");

const listener = createServer().listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (listener.address()).port}/callback`;

/** @type {{client?: object, tokens?: {access_token: string}, verifier?: string, discovery?: object}} */
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript test", redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
  clientInformation: () => saved.client,
  saveClientInformation: (/** @type {object} */ client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (/** @type {{access_token: string}} */ tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (/** @type {string} */ verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (/** @type {object} */ discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (/** @type {URL} */ address) => console.log(address.href),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: era } });

const returned = once(listener, "request");
const refused = newTransport();
await assert.rejects(newClient().connect(refused), UnauthorizedError);
const [request, response] = await returned;
response.setHeader("Connection", "close").end("Signed in.");
listener.close();
await refused.finishAuth(new URL(request.url, redirectUrl).searchParams);

const client = newClient();
await client.connect(newTransport());
console.log(client.getNegotiatedProtocolVersion());
for (const runId of ["first", "refreshed"]) {
  const result = await client.callTool({ name: "post_status", arguments: { agent_id: agentId, run_id: runId, state: "running" } });
  assert(!result.isError && saved.tokens, JSON.stringify(result));
  saved.tokens.access_token += "spoilt";
}
await client.close();
