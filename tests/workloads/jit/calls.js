// `calls.js probe` prints its own stack and makes a system call from it.
// `calls.js work` computes until it is killed.
"use strict";
const fs = require("fs");
const os = require("os");

function innermost() {
  return fs.writeSync(1, JSON.stringify(new Error().stack) + "\n") + os.getPriority();
}

function middle() {
  return innermost() + 1;
}

function outermost() {
  return middle() + 1;
}

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function work() {
  const rows = Array.from({ length: 2000 }, (_, i) => ({ id: i, text: `row ${(i * 7919) % 2003}` }));
  const copy = JSON.parse(JSON.stringify(rows)).sort((a, b) => a.text.localeCompare(b.text));
  const sizes = new Map(copy.map((row) => [row.text.replace(/\d+/, (n) => n * 2), row.id]));
  setImmediate(work, sizes.size + fibonacci(24));
}

if (process.argv[2] === "work") {
  work();
  fs.writeSync(1, "ready\n");
} else {
  // Each line of input gives one more call.
  while (fs.readSync(0, Buffer.alloc(1))) outermost();
}
