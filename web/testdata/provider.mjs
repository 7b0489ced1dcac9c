// Runs oidc-provider on loopback, with one client, and prints its issuer.
// Usage: node provider.mjs LIBRARY REDIRECT_URI
// Any password signs in. The login is the subject and the address, which is
// verified unless it starts with "unverified".

import { once } from "node:events";
import { createServer } from "node:http";

/** @type {string[]} */
const [library, redirectURI] = process.argv.slice(2);
const { default: Provider } = await import(library);

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

/**
 * @param {unknown} _context
 * @param {string} login
 */
function findAccount(_context, login) {
  return {
    accountId: login,
    claims: () => ({ sub: login, email: login, email_verified: !login.startsWith("unverified") }),
  };
}

const provider = new Provider(issuer, {
  clients: [{ client_id: "perch", client_secret: "a-client-secret", redirect_uris: [redirectURI] }],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  pkce: { required: () => true },
  findAccount,
});
server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
