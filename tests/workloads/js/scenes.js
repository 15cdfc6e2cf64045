// scenes.js ADDON ROUNDS SCENE...: runs each scene ROUNDS times, and then once with the probe armed.
// It stops itself before the first and after the last. See harness/interpreters.py.
"use strict";
const fs = require("fs");
const vm = require("vm");
const threads = require("worker_threads");
const wasm = require("./wasm.js");

const [addon, rounds, ...chosen] = threads.workerData || process.argv.slice(2);
const { hide, hit, relay, toggle } = require(addon);
let number = 1000 * threads.threadId;

// Deno has a script's URL in the text of a trace, but its path in the call sites.
const ownName = globalThis.Deno ? `file://${__filename}` : __filename;

// Leaves out the add-on's own functions, and the callers that are only awaiting.
function describe(_, sites) {
  return sites
    .filter((site) => !site.isAsync() && (site.getFileName() || site.getFunctionName()))
    .map((site) => [
      // A method whose key is a symbol gets its name only at run time.
      site.getFunctionName()?.replace(/^\[.*\]$/, "") ||
        `${site}`.match(/wasm-function\[\d+\]/)?.[0] ||
        "<anonymous>",
      (site.getFileName() === __filename ? ownName : site.getFileName()) || null,
      site.getLineNumber() || 0,
    ]);
}

globalThis.report = function report() {
  const trace = {};
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = describe;
  Error.captureStackTrace(trace, report);
  fs.writeSync(1, JSON.stringify([process.pid, ++number, trace.stack]) + "\n");
  return number;
};

function innermost(n) {
  hit();
  return n + 1;
}

function middle(n) {
  const first = innermost(n);
  return first + innermost(first);
}

class Shape {
  constructor(n) {
    this.size = middle(n);
  }
  get area() {
    return innermost(this.size);
  }
  static of(n) {
    return new Shape(n);
  }
}

function Legacy() {}
Legacy.prototype.inferred = function (n) {
  return innermost(n);
};

function* generate(n) {
  yield innermost(n);
  yield middle(n);
}

function descend(depth) {
  return depth ? relay(() => descend(depth - 1)) : hit();
}

function recurse(depth) {
  return depth ? recurse(depth - 1) + 1 : innermost(0);
}

function compile(source, filename, lineOffset = 0) {
  return vm.runInThisContext(source, { filename, lineOffset })(innermost);
}

const many = Array.from({ length: 300 }, (_, i) => `v${i}`);
const compiled = [
  compile("(f) => function größe_𝒳() {\r\n\r// \u2028\u2029\n return f(1); }", "/südost/名.js", 40),
  compile("(f) => function café() {\r\n\r\n return f(1); }", "latin-é.js"),
  // More variables than a scope lists one by one, and than a narrow bytecode can refer to.
  compile(
    `(f) => function crowded(n) { let ${many.map((name) => `${name} = n + 70000`).join(",\n")};
     f(() => ${many});\n return f(n); }`,
    "crowded.js"
  ),
];

// Once its callers are optimised, makes V8 give their code up while they are on the stack.
const settings = { step: 1 };
const upset = (change) => relay(() => (change && (settings.step = 2.5), hit()));
function inlinedVictim(change) {
  upset(change);
  return settings.step;
}
function victim(change) {
  const before = settings.step + innermost(1);
  return before + inlinedVictim(change) + innermost(2);
}

// Goes through WebAssembly twice: into a module, back into JavaScript, and into another module.
function throughWasm(options) {
  const inner = wasm.instantiate(innermost, { ...options, names: "" });
  const outer = wasm.instantiate((n) => inner(n), options);
  return (n) => outer(n) + 1;
}

let far, named, bare, jumping;
const scenes = {
  calls: (n) => middle(n) + Shape.of(n).area + new Legacy().inferred(n),
  builtins(n) {
    [2, 1].sort((a, b) => innermost(a) - b);
    JSON.stringify({ toJSON: () => innermost(n) });
    "a".replace(/a/, () => innermost(n));
  },
  // The optimiser inlines these, and then their callbacks.
  arrays(n) {
    [n].forEach((it) => [it].map((each) => middle(each)));
    [n].reduce(innermost, 0);
  },
  wasm: (n) => (named ??= throughWasm({ names: "_outer" }))(n),
  bareWasm: (n) => (bare ??= throughWasm({ names: null }))(n),
  tailCall: (n) => (jumping ??= throughWasm({ tail: true }))(n),
  // With --expose-gc. Each has the same machine code as the one before. It stops itself after each.
  wasmTwins() {
    for (let i = 0; i < 20; i++) {
      (() => {
        const twin = wasm.instantiate(innermost, { names: `${i}` });
        twin(1), process.kill(process.pid, "SIGSTOP"), (globalThis.kept = twin);
      })();
      (globalThis.kept = null), gc();
    }
  },
  generators: (n) => [...generate(n)],
  names: (n) => compiled[0](n) + compiled[1](n) + compiled[2](n),
  deoptimisation: (n, armed) => victim(armed),
  // The loop is replaced while it runs.
  loop(n, armed) {
    if (!armed) return;
    toggle();
    for (let i = 0, end = 20 * rounds; i <= end; i++) {
      (i === end ? toggle : hit)();
      middle(i);
    }
  },
  passes: (n, armed) => armed && descend(100),
  recursion: (n, armed) => armed && recurse(500),
  longSource(n, armed) {
    far ??= compile(`${"// filler\n".repeat(100000)}(f) => function far() { f(1); }`, "long.js");
    far();
  },
  // Takes the path of a module that is longer than BPF sends.
  async longFile(n, armed) {
    (await import(process.env.LONG_FILE)).default(innermost);
  },
  // With --expose-gc and --compact-on-every-full-gc.
  moves(n, armed) {
    for (let i = 0; armed && i < 4; i++) {
      const again = compile(`(f) => function moved${i}() {${"\n".repeat(i)} gc(); f(1); }`, "m.js");
      again();
      middle(i);
    }
  },
  repeats(n) {
    for (let i = 0; i < 20; i++) gc(), innermost(n);
  },
  // With --expose-gc. Each has the same machine code as the one before, and soon its address too.
  twins() {
    for (let i = 10; i < 40; i++) {
      (() => {
        const twin = compile(`(f) => function twin${i}() { f(1); }`, `twin-${i}.js`);
        twin(), twin(), twin();
      })();
      gc(), gc();
    }
  },
  // Each has 800 kB of lines. It stops itself after each.
  floods() {
    for (let i = 0; i < 8; i++) {
      compile(`${"\n".repeat(200000 + i)}(f) => function flood() { f(1); }`, `flood-${i}.js`)();
      process.kill(process.pid, "SIGSTOP");
    }
  },
  // With --expose-gc, so that the function has come to rest, and --single-threaded.
  hidden() {
    gc(), gc();
    hide(middle);
    middle(1);
  },
  // With --allow-natives-syntax, and room to optimise it. Each call has an exit.
  huge() {
    const huge = compile(`(f) => function huge(g) { ${"g();".repeat(12000)} f(1); }`, "huge.js");
    const run = compile(
      `() => (f, g) => {
         %PrepareFunctionForOptimization(f);
         f(g[0]), f(g[1]);
         %OptimizeFunctionOnNextCall(f);
         f(g[0]);
       }`,
      "run.js"
    );
    run(huge, [() => 0, function other() {}]);
  },
  edited() {
    const session = new (require("inspector").Session)();
    const source = (gap) => `(f) => function edited() {${gap} f(1); }`;
    let scriptId;
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => {
      if (params.url === "edited.js") scriptId = params.scriptId;
    });
    session.post("Debugger.enable");
    const run = compile(source(""), "edited.js");
    run();
    session.post("Debugger.setScriptSource", { scriptId, scriptSource: source("\n\n") });
    run();
    session.disconnect();
  },
  async awaiting(n, armed) {
    if (armed) await null;
    middle(n);
  },
  async workers(n, armed) {
    // Each has an isolate of its own, which gives the same numbers to other scripts.
    for (const scene of armed ? ["calls", "names"] : []) {
      const worker = new threads.Worker(__filename, { workerData: [addon, rounds, scene] });
      await new Promise((resolve) => worker.on("exit", resolve));
    }
  },
};

async function main() {
  if (threads.isMainThread) process.kill(process.pid, "SIGSTOP");
  for (const name of chosen) {
    for (let i = 0; i < rounds; i++) scenes[name](i, false);
    toggle();
    await scenes[name](1, true);
    toggle();
  }
  if (threads.isMainThread) process.kill(process.pid, "SIGSTOP");
}

// Deno would run it under the builtin that evaluates modules, which its traces leave out.
globalThis.Deno ? setTimeout(main) : main();
