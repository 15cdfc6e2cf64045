// Makes, heats, upsets and drops code without end, and has the collector move what is left.
// Needs --expose-gc. Script N is `churn-N.js`, and has the functions aN, bN, cN and dN, each of
// which calls the next. They start at line N % 50 + 1, and take a line each.
"use strict";
const vm = require("vm");

function source(n) {
  return `${"\n".repeat(n % 50)}function a${n}(k) { let s = 0; for (let i = 0; i < 20; i++) s += b${n}(k + i); return s; }
    function b${n}(k) { return c${n}(k) + c${n}(k + ${n}) + state.step; }
    function c${n}(k) { return d${n}([k, { k }], k) ^ ${n}; }
    function d${n}(pair, k) { if (k === 2900) state.step = 0.5; kept[k & 1023] = pair; return ${"k * 3 % 7 + ".repeat(n % 9)}1; }
    return a${n};`;
}

function drive(entry) {
  for (let k = 0; k < 3000; k++) entry(k);
}

process.kill(process.pid, "SIGSTOP");
const kept = [];
const live = [];
for (let n = 0; ; n++) {
  const make = vm.compileFunction(source(n), ["state", "kept"], { filename: `churn-${n}.js` });
  live[n % 7] = make({ [`own${n}`]: 0, step: 1 }, kept);
  drive(live[n % 7]);
  drive(live[(n * 3) % live.length]);
  if (n % 3 === 0) gc();
}
