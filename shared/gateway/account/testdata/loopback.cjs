// Preloaded into the conformance suite, which would otherwise listen on every interface.
// It reads a server's port at once, and listen with a host binds only later.
const { Server } = require("node:net");

/**
 * @param {number} port
 * @param {...unknown} rest
 * @returns {import("node:net").Server}
 */
Server.prototype.listen = function (port, ...rest) {
  const ready = rest.find((argument) => typeof argument === "function");
  if (ready) this.once("listening", ready);
  this._listen2("127.0.0.1", port, 4);
  return this;
};
