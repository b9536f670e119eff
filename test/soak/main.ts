// Random creates, edits and deletes, while the function, the watcher and the API server are killed in turn.
import { randomInt } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { seededRandom } from "../../infra/check/random.ts";
import { startSandbox } from "../../infra/check/sandbox.ts";
import { createAccounts } from "../../infra/local/index.ts";
import depot from "./depot.ts";
import { startFleet } from "./fleet.ts";
import { startLedger } from "./ledger.ts";
import { Users } from "./users.ts";
import { FAULTS, judge, KINDS } from "./verdict.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(randomInt(1_000_000)) },
    minutes: { type: "string", default: "10" },
    objects: { type: "string", default: "200" },
  },
});
const [seed, minutes, objects] = [values.seed, values.minutes, values.objects].map(Number);
if (!Number.isInteger(seed) || !(minutes > 0) || !Number.isInteger(objects) || objects < 1) {
  console.error("error: --seed and --objects must be whole numbers, and --minutes and --objects above 0");
  process.exit(1);
}
const CHANGE_MS = 300;
/** The garbage collector's and the namespace controller's back-offs have to fit in. */
const PATIENCE_MS = 180_000;

const say = (line: string) => console.log(`${new Date().toTimeString().slice(0, 8)} ${line}`);
function crashed(error: Error): never {
  console.error(`error: ${error.message}`);
  process.exit(1);
}

say(`soak: --seed ${seed} --minutes ${minutes} --objects ${objects}`);
const ledger = await startLedger();
const sandbox = await startSandbox([depot]);
const { plane, history } = sandbox;
void plane.crashed.then(crashed);
await history.follow(await Promise.all(KINDS.map((kind) => plane.client.resource(kind))));
const accounts = await createAccounts(plane, [depot]);
const fleet = await startFleet(
  { serve: accounts.of(depot.name).kubeconfig, watch: accounts.watcher.kubeconfig },
  crashed,
);
const users = new Users(sandbox, seededRandom(seed, "users"), ledger.url);
const kills = { serve: 0, watch: 0, "API server": 0 };
const end = Date.now() + minutes * 60_000;

async function change() {
  while (Date.now() < end) await Promise.all([users.act(objects), delay(CHANGE_MS)]);
}

async function kill() {
  const random = seededRandom(seed, "kills");
  // Even a short run gets a whole round.
  const round = ["serve", "watch", "serve", "API server", "watch", "serve", "watch", "serve"] as const;
  const meanGapMs = Math.min(12_000, minutes * 6_000);
  for (let turn = 0; ; turn++) {
    const [gap, downtime, victim] = [meanGapMs * (0.5 + random()), random() * 3_000, round[turn % round.length]];
    if (Date.now() + gap > end) return;
    await delay(gap);
    kills[victim]++;
    say(`killing ${victim} (${users.depots.length} objects made so far)`);
    if (victim === "API server") users.outage = { from: Date.now(), to: Number.POSITIVE_INFINITY };
    await (victim === "API server" ? plane.stopApiServer() : fleet.kill(victim));
    await delay(downtime);
    await (victim === "API server" ? plane.startApiServer() : fleet.start(victim));
    if (victim === "API server") users.outage.to = Date.now();
  }
}

await Promise.all([change(), kill()]);
say("waiting for the cluster to come to rest");
let findings = await judge(sandbox, ledger, users.depots);
for (let fewest = findings.length, since = Date.now(); findings.length > 0 && Date.now() - since < PATIENCE_MS; ) {
  await delay(3_000);
  findings = await judge(sandbox, ledger, users.depots);
  if (findings.length >= fewest) continue;
  [fewest, since] = [findings.length, Date.now()];
  say(`${fewest} things to go, such as ${findings[0]?.message.slice(0, 200) ?? "nothing"}`);
}

const deletions = users.depots.flatMap(({ deletion }) => deletion ?? []);
const count = (test: (deletion: (typeof deletions)[number]) => unknown) => deletions.filter(test).length;
const modes = [...new Set(deletions.map(({ mode }) => mode))].sort();
say(`${users.depots.length} creates, ${users.edits} edits, ${deletions.length} deletes`);
say(`deletes: ${modes.map((mode) => `${count((each) => each.mode === mode)} ${mode}`).join(", ")}`);
say(
  `judged in part: ${count(({ guarded }) => !guarded)} deleted before their first reconcile, ` +
    `${count(({ known }) => !known)} with new children just after an outage, ` +
    `${count(({ present }) => present.some(({ approximate }) => approximate))} while the record had a gap`,
);
say(
  `kills: ${Object.entries(kills)
    .map(([victim, times]) => `${times} ${victim}`)
    .join(", ")}`,
);
for (const { fault, message } of findings) console.log(`${fault}: ${message}`);
say(FAULTS.map((fault) => `${fault}: ${findings.filter((each) => each.fault === fault).length}`).join(", "));

await fleet.stop();
await sandbox.stop();
ledger.stop();
process.exit(findings.length > 0 ? 1 : 0);
