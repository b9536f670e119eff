import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { median } from "./arena.ts";
import { coldStart } from "./cold.ts";
import { type ContenderName, contenders } from "./contenders.ts";
import { lifecycle, restart, watcherMemory } from "./measures.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "5" }, widgets: { type: "string", default: "1000" } },
});
const [rounds, widgets] = [values.rounds, values.widgets].map(Number);
const show = (label: string, value: number, digits = 2) => console.log(`${label.padEnd(58)}${value.toFixed(digits)}`);
const note = (what: string, result: object) =>
  console.error(
    `  ${what}: ${JSON.stringify(result, (_key, value) => (typeof value === "number" ? Number(value.toFixed(2)) : value))}`,
  );

async function measured(name: ContenderName, count: number) {
  const result = await lifecycle(name, count);
  note(`${name}, ${count} Widgets, times in ms`, {
    ...result,
    converge: result.converge.ms,
    teardown: result.teardown.ms,
  });
  return result;
}

const RATES = {
  "converge rate ÷ floor": (own, floor) => floor.converge.ms / own.converge.ms,
  "teardown rate ÷ floor": (own, floor) => floor.teardown.ms / own.teardown.ms,
  "create-to-Ready p50 ÷ floor": (own, floor) => own.p50 / floor.p50,
  "writes per lifecycle": (own) => own.writes,
  "reads per lifecycle": (own) => own.reads,
};

const parts = {
  async rates() {
    const names = Object.keys(contenders) as ContenderName[];
    const results = [];
    for (let round = 0; round < rounds; round++) {
      const result = {};
      // Each takes its turn at going first.
      for (const index of names.keys()) {
        const name = names[(round + index) % names.length];
        result[name] = await measured(name, widgets);
      }
      results.push(result);
    }
    for (const name of names) {
      const middle = (figure) => median(results.map((result) => figure(result[name], result.floor)));
      for (const phase of ["converge", "teardown"]) {
        const programs = Object.keys(results[0][name][phase].cpu);
        const times = programs.map((program) => [program, middle((own) => own[phase].cpu[program])]);
        note(`${name}, median CPU ms for each Widget's ${phase}`, Object.fromEntries(times));
      }
      if (name === "floor") continue;
      for (const [label, figure] of Object.entries(RATES)) show(`${name}: ${label}`, middle(figure));
    }
  },
  async memory() {
    const small = await watcherMemory(5 * widgets, 5);
    show(`watcher memory at ${5 * widgets} Widgets, MiB`, small, 0);
    show("its growth with 4 KiB messages, %", ((await watcherMemory(5 * widgets, 4096)) / small - 1) * 100, 0);
  },
  async cold() {
    const samples = await coldStart(3 * rounds);
    note("medians in ms", {
      bare: median(samples.map(({ bare }) => bare)),
      cold: median(samples.map(({ cold }) => cold)),
    });
    show("cold start ÷ node -e 0", median(samples.map(({ bare, cold }) => cold / bare)), 1);
  },
  async scale() {
    const growth = async (name: ContenderName) => {
      const [few, many] = [await measured(name, widgets), await measured(name, 10 * widgets)];
      return (many.converge.ms + many.teardown.ms) / (few.converge.ms + few.teardown.ms);
    };
    show(
      `time per Widget at ${10 * widgets} ÷ at ${widgets}, ÷ the floor's`,
      (await growth("run")) / (await growth("floor")),
    );
  },
  async restart() {
    const result = await restart(10 * widgets);
    note("times in ms", result);
    show(`p50 during start-up over ${10 * widgets} ÷ idle p50`, result.busy / result.idle, 1);
    show("writes at rest and on restart", result.writes, 0);
  },
};

const unknown = positionals.find((part) => !Object.hasOwn(parts, part));
if (unknown || ![rounds, widgets].every((count) => Number.isInteger(count) && count > 0)) {
  console.error(`usage: npm run bench -- [${Object.keys(parts).join("|")}]... [--rounds N] [--widgets N]`);
  process.exit(2);
}
// Node reads that file at every start, which would flatter the cold start's ratio.
delete process.env.NODE_EXTRA_CA_CERTS;
console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
for (const part of positionals.length > 0 ? positionals : Object.keys(parts)) await parts[part]();
