// An HTTP server on loopback, and clients in the same process that keep it busy without end.
"use strict";
const crypto = require("crypto");
const serve = require("./serve.js");

function respond(request, response) {
  const query = new URL(request.url, "http://localhost").searchParams;
  const rows = Array.from({ length: 20 }, (_, id) => ({ id, text: `${query.get("n")}-${id}` }));
  const body = JSON.stringify(rows.filter((row) => /[1-7]$/.test(row.text)));
  response.setHeader("ETag", crypto.createHash("sha1").update(body).digest("hex"));
  response.end(body);
}

serve(respond);
