// An HTTP server on loopback, and clients in the same process that keep it busy without end.
"use strict";
const crypto = require("crypto");
const http = require("http");

function respond(request, response) {
  const query = new URL(request.url, "http://localhost").searchParams;
  const rows = Array.from({ length: 20 }, (_, id) => ({ id, text: `${query.get("n")}-${id}` }));
  const body = JSON.stringify(rows.filter((row) => /[1-7]$/.test(row.text)));
  response.setHeader("ETag", crypto.createHash("sha1").update(body).digest("hex"));
  response.end(body);
}

async function load(port, agent) {
  for (let n = 0; ; n++) {
    const options = { host: "127.0.0.1", port, agent, path: `/rows?n=${n}` };
    const chunks = [];
    for await (const chunk of await new Promise((done) => http.get(options, done))) chunks.push(chunk);
    JSON.parse(Buffer.concat(chunks));
  }
}

const server = http.createServer(respond).listen(0, "127.0.0.1", () => {
  const agent = new http.Agent({ keepAlive: true });
  process.kill(process.pid, "SIGSTOP");
  for (let i = 0; i < 16; i++) load(server.address().port, agent);
});
// A process that is kept from the CPU would close its own idle connections under its clients.
server.keepAliveTimeout = 0;
