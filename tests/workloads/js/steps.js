// steps.js ADDON: warms a chain of calls up, and then runs it once between two stops, for a test
// that looks at every instruction. Needs --allow-natives-syntax. Each function calls the one before.
"use strict";
const { pause, relay } = require(process.argv[2]);
const kept = { last: null };

function leaf(n) {
  kept.last = [n];
  return n * 1.5;
}

function fromNative() {
  return leaf(1) + 1;
}

function inner(n, missing) {
  return relay(fromNative) + "abc".replace(/b/g, "").length;
}

function outer(n) {
  return inner(n) + 1;
}

function drive(stop) {
  stop();
  outer(1);
  stop();
}

const chain = [leaf, fromNative, inner, outer];
for (const it of chain) %PrepareFunctionForOptimization(it);
for (let i = 0; i < 20; i++) drive(() => {});
for (const it of chain) %OptimizeFunctionOnNextCall(it);
drive(() => {});
drive(pause);
