// Preloaded into server-everything, which would otherwise listen on every interface.
const { Server } = require("node:net");
const listen = Server.prototype.listen;

/**
 * @param {string | number} port
 * @param {() => void} [ready]
 * @returns {import("node:net").Server}
 */
Server.prototype.listen = function (port, ready) {
  return listen.call(this, Number(port), "127.0.0.1", ready);
};
