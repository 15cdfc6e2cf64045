// Assembles a WebAssembly module, in which each function but the first few calls the one before.
// Every function takes a number and returns one.
"use strict";

const leb = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...leb(n >> 7)]);
const sized = (bytes) => [...leb(bytes.length), ...bytes];
const list = (items) => [...leb(items.length), ...items.flat()];
const text = (name) => sized([...new TextEncoder().encode(name)]);
const section = (id, bytes) => [id, ...sized(bytes)];

const I32 = 0x7f;
const DROP = 0x1a;
const ADD = 0x6a;
const ARGUMENT = [0x20, 0];
const constant = (n) => [0x41, n];
const call = (index) => [...ARGUMENT, 0x10, ...leb(index), ...constant(1), ADD];

// The first is imported. With `tail`, V8 leaves no frame of `jumps`.
const functions = (tail) => ({
  callback: null,
  wasm_leaf: call(0),
  größe: call(1),
  // Calls a builtin, which calls C++, and then calls C directly.
  grows: [...constant(0), 0x40, 0, DROP, ...[0, 0, 9].flatMap(constant), 0xfc, 11, 0, ...call(2)],
  by_table: [...ARGUMENT, ...constant(0), 0x11, 0, 0, ...constant(1), ADD],
  jumps: tail ? [...ARGUMENT, 0x12, 4] : call(4),
  wasm_entry: call(5),
});

// `names` is a suffix for the name of each function, or null for a module without a name section.
exports.instantiate = (callback, { names = "", tail = false } = {}) => {
  const all = Object.entries(functions(tail));
  const bodies = all.slice(1).map(([, code]) => sized([0, ...code, 0x0b]));
  const named = all.map(([name], index) => [index, ...text(name + names)]);
  const bytes = [
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, list([[0x60, 1, I32, 1, I32]])),
    ...section(2, list([[...text("js"), ...text("callback"), 0, 0]])),
    ...section(3, list(bodies.map(() => 0))),
    ...section(4, list([[0x70, 0, 1]])),
    ...section(5, list([[0, 1]])),
    ...section(7, list([[...text("run"), 0, all.length - 1]])),
    ...section(9, list([[0, ...constant(0), 0x0b, ...list([3])]])),
    ...section(10, list(bodies)),
    ...section(0, text("other")),
  ];
  if (names !== null)
    bytes.push(
      ...section(0, [...text("name"), ...section(0, text("scène")), ...section(1, list(named))])
    );
  const module = new WebAssembly.Module(new Uint8Array(bytes));
  return new WebAssembly.Instance(module, { js: { callback } }).exports.run;
};
