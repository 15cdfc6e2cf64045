// steps.js ADDON [wasm]: warms a chain of calls up, and then runs it once between two stops,
// for a test that looks at every instruction. Needs --allow-natives-syntax. Each function calls the
// one before.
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

const next = process.argv[3] ? require("./wasm.js").instantiate(leaf) : inner;

function outer(n) {
  return next(n) + 1;
}

function drive(stop) {
  stop();
  outer(1);
  stop();
}

const chain = [leaf, fromNative, inner, outer];
for (const it of chain) %PrepareFunctionForOptimization(it);
fromNative(), inner(1);
for (let i = 0; i < 20; i++) drive(() => {});
for (const it of chain) %OptimizeFunctionOnNextCall(it);
drive(() => {});
drive(pause);
