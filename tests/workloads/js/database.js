// database.js SQL_JS: an HTTP service on loopback that keeps its rows in sql.js, which is SQLite in
// WebAssembly, and clients in the same process that keep it busy without end.
"use strict";
const serve = require("./serve.js");

require(process.argv[2])().then(({ Database }) => {
  const database = new Database();
  database.run("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, price REAL)");
  database.run("CREATE INDEX by_name ON items (name)");
  database.create_function("taxed", (price) => price * 1.19);

  serve(function respond(request, response) {
    const n = Number(new URL(request.url, "http://localhost").searchParams.get("n"));
    const row = [(n * 7919) % 2000, `item-${n % 97}`, n % 500];
    database.run("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", row);
    const totals = database.exec(
      `SELECT name, count(*), sum(taxed(price)) AS total FROM items WHERE name LIKE ?
       GROUP BY name ORDER BY total DESC LIMIT 10`,
      [`item-${n % 10}%`]
    );
    response.end(JSON.stringify(totals));
  });
});
