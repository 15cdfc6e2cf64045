// Serves HTTP on loopback, stops the process once, and then sends requests without end.
"use strict";
const http = require("http");

async function load(port, agent) {
  for (let n = 0; ; n++) {
    const options = { host: "127.0.0.1", port, agent, path: `/rows?n=${n}` };
    const chunks = [];
    for await (const chunk of await new Promise((done) => http.get(options, done))) chunks.push(chunk);
    JSON.parse(Buffer.concat(chunks));
  }
}

module.exports = (respond) => {
  const server = http.createServer(respond).listen(0, "127.0.0.1", () => {
    const agent = new http.Agent({ keepAlive: true });
    process.kill(process.pid, "SIGSTOP");
    for (let i = 0; i < 16; i++) load(server.address().port, agent);
  });
  // A process that is kept from the CPU would close its own idle connections under its clients.
  server.keepAliveTimeout = 0;
};
