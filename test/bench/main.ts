// The benchmark, whose method docs/performance.md describes. Figures go to stdout, and what they are made of to stderr.
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { median } from "./arena.ts";
import { crowd, manyFunctions } from "./at-rest.ts";
import type { ContenderName } from "./contenders.ts";
import { eachFunction } from "./functions.ts";
import { precompile } from "./process.ts";
import { lifecycle } from "./rates.ts";
import { apps, type Workload, widgets } from "./workloads.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" }, widgets: { type: "string", default: "1000" } },
});
const [rounds, size] = [values.rounds, values.widgets].map(Number);
const DELAY_MS = 2;

/** The value that the project means to reach. */
type Reach = { atLeast?: number; atMost?: number };

function show(label: string, value: number, digits: number, { atLeast, atMost }: Reach = {}): void {
  const isMet = value >= (atLeast ?? value) && value <= (atMost ?? value);
  const reach = atLeast ?? atMost;
  const verdict = reach === undefined ? "" : `   reach ${String(reach).padEnd(6)}${isMet ? "met" : "NOT MET"}`;
  console.log(`${label.padEnd(66)}${value.toFixed(digits).padStart(8)}${verdict}`);
}

function note(what: string, result: object): void {
  const rounded = (_key, value) => (typeof value === "number" ? Number(value.toFixed(2)) : value);
  console.error(`  ${what}: ${JSON.stringify(result, rounded)}`);
}

/** Each round's result for the contender, with the floor's beside it. */
async function measured(workload: Workload, name: ContenderName, count: number, { rounds = 1, delayMs = 0 } = {}) {
  const pairs = [];
  while (pairs.length < rounds) {
    const { floor, own } = await lifecycle(workload, name, count, delayMs);
    const what = `${count} of ${workload.fn.resource.kind}, in ms for each`;
    note(`floor, ${what}`, floor);
    note(`${name}, ${what}`, own);
    pairs.push([own, floor]);
  }
  return pairs;
}

function showRates(label: string, pairs, reach: { converge?: Reach; teardown?: Reach; p50?: Reach }): void {
  const middle = (figure) => median(pairs.map(([own, floor]) => figure(own, floor)));
  const rate = (phase: string) => middle((own, floor) => floor[phase].ms / own[phase].ms);
  const p50 = middle((own, floor) => own.p50 / floor.p50);
  const requests = (verbs: string) => middle((own) => own[verbs]);
  for (const phase of ["converge", "teardown"]) show(`${label}: ${phase} rate ÷ floor`, rate(phase), 2, reach[phase]);
  show(`${label}: create-to-Ready p50 ÷ floor`, p50, 2, reach.p50);
  for (const verbs of ["writes", "reads"]) show(`${label}: ${verbs} per lifecycle`, requests(verbs), 1);
}

const parts = {
  async widgets() {
    const reach = { converge: { atLeast: 0.6 }, teardown: { atLeast: 0.55 }, p50: { atMost: 1.6 } };
    showRates("Widgets, run", await measured(widgets, "run", size, { rounds }), reach);
    showRates("Widgets, watch + serve", await measured(widgets, "watch + serve", size), {});
  },
  async apps() {
    for (const delayMs of [0, DELAY_MS]) {
      const pairs = await measured(apps, "run", Math.ceil(size * 0.4), { delayMs });
      const reach = delayMs > 0 ? { atLeast: 0.7 } : {};
      showRates(`Apps, run, ${delayMs} ms each way`, pairs, { converge: reach, teardown: reach });
    }
  },
  async restart() {
    const among = `among ${5 * size} Widgets`;
    const result = await crowd(5 * size, 2 * rounds - 1);
    note(among, result);
    show(`watcher ${among}: memory at rest, MiB`, result.memory.now, 0, { atMost: 90 });
    show(`watcher ${among}: its peak, MiB`, result.memory.peak, 0);
    show(`restart ${among}: peak with no memory limit, MiB`, result.peakWithoutLimit, 0);
    show(`restart ${among}: a new one's time to Ready, s`, result.amongMs / 1000, 2);
    show(`restart ${among}: that ÷ its time alone`, result.ratio, 2, { atMost: 2 });
    show(`restart ${among}: reads`, result.reads, 0, { atMost: 5500 });
    show(`restart ${among}: events`, result.events, 0);
    show(`restart ${among}: writes to the others`, result.writes, 0, { atMost: 0 });
  },
  async ten() {
    const each = Math.ceil(size / 20);
    const { watcher, functions } = await manyFunctions(10, each);
    show(`ten functions of ${each} objects at rest: the watcher, MiB`, watcher, 0, { atMost: 90 });
    show(`ten functions of ${each} objects at rest: one serve for all, MiB`, functions, 0);
  },
  async functions() {
    for await (const { name, reads, writes, bare, cold } of eachFunction(2 * rounds - 1)) {
      note(`${name}, median ms`, { "node -e 0": bare, "cold start": cold });
      show(`${name}: cold start ÷ node -e 0`, cold / bare, 1, { atMost: 8 });
      show(`${name}: writes per lifecycle`, writes, 0);
      show(`${name}: reads per lifecycle`, reads, 0);
    }
  },
};

/** These take long, and run only when they are named. */
const extras = {
  async bodies() {
    const [small, large] = [await crowd(5 * size, 1), await crowd(5 * size, 1, "x".repeat(4096))];
    show("growth of the watcher's memory with 4 KiB messages, %", (large.memory.now / small.memory.now - 1) * 100, 0);
  },
  async scale() {
    const life = ({ converge, teardown }) => converge.ms + teardown.ms;
    const againstFloor = async (count: number) => {
      const [[own, floor]] = await measured(widgets, "run", count);
      return life(own) / life(floor);
    };
    const ratio = (await againstFloor(10 * size)) / (await againstFloor(size));
    show(`time per Widget at ${10 * size} ÷ at ${size}, ÷ the floor's`, ratio, 2);
  },
};

const all = { ...parts, ...extras };
const unknown = positionals.find((part) => !Object.hasOwn(all, part));
if (unknown || !Number.isInteger(rounds) || !Number.isInteger(size) || rounds < 1 || size < 10) {
  console.error(`usage: npm run bench -- [${Object.keys(all).join("|")}]... [--rounds N] [--widgets N, at least 10]`);
  process.exit(2);
}
console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
precompile([widgets.file, apps.file]);
for (const part of positionals.length > 0 ? positionals : Object.keys(parts)) {
  const started = performance.now();
  // One part's failure does not cost the figures of the others.
  await all[part]().catch((error: unknown) => {
    console.error(`${part} failed:`, error);
    process.exitCode = 1;
  });
  note(part, { seconds: (performance.now() - started) / 1000 });
}
