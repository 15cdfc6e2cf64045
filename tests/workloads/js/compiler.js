// compiler.js TYPESCRIPT: has that compiler check and translate its own declarations, without end.
"use strict";
const path = require("path");

const main = require.resolve(process.argv[2]);
const ts = require(main);
const files = ["typescript.d.ts", "lib.dom.d.ts"].map((it) => path.join(path.dirname(main), it));

process.kill(process.pid, "SIGSTOP");
for (;;) {
  const program = ts.createProgram([...files, __filename], { allowJs: true, outDir: "out" });
  ts.getPreEmitDiagnostics(program);
  program.emit(undefined, () => {});
}
