// main ADDON ROUNDS: calls the probe through lib/shapes.ts, and reports Error().stack, which follows
// source maps under --enable-source-maps. See harness/interpreters.py.
import { Circle, measure, onHit } from "./lib/shapes";

declare const process: any, globalThis: any, require: any;

const load = require;
const { hit, toggle } = load(process.argv[2]);
let count = 0;

// A frame of Node's own, or one without a file, is left out.
globalThis.report = function report(): number {
  const trace = { stack: "" };
  (Error as any).stackTraceLimit = Infinity;
  (Error as any).captureStackTrace(trace, report);
  const frames = [...trace.stack.matchAll(/at (?:(?:new )?(.*?) \()?(?:file:..)?(\/.*):(\d+):\d+/g)];
  const own = frames.map(([, name, file, line]) => [name, decodeURI(file), Number(line)]);
  load("fs").writeSync(1, JSON.stringify([process.pid, ++count, own]) + "\n");
  return count;
};

function outermost(size: number): string {
  const label = "é 𝒳 " + size;
  return label + measure(new Circle(size));
}

onHit(hit);
process.kill(process.pid, "SIGSTOP");
for (let round = 0; round < Number(process.argv[3]); round++) outermost(round);
toggle();
outermost(1);
process.kill(process.pid, "SIGSTOP");
