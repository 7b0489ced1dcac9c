// The client that the conformance suite runs for each scenario. It hands one about
// authorization to the Go test, and ends once Perch has played it.
/** @type {string} */
const name = process.env.MCP_CONFORMANCE_SCENARIO;
if (name.startsWith("auth/")) {
  const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
  await fetch(process.env.PERCH_TEST_PLAYER, { method: "POST", body: JSON.stringify({ name, url: process.argv.at(-1), context }) });
}
