// Prints its own backtrace, and waits there for its input.
const fs = require("fs");

function report() {
  Error.prepareStackTrace = (_, frames) => frames.slice(1);
  const own = new Error().stack.filter((frame) => frame.getFileName() === __filename);
  fs.writeSync(1, own.map((it) => `${it.getFunctionName() ?? ""}:${it.getLineNumber()}`).join(" ") + "\n");
  return Buffer.alloc(1);
}

function inner() {
  fs.readSync(0, report());
}

function outer() {
  inner();
}

outer();
