import { setTimeout as delay } from "node:timers/promises";
import type { KubeObject } from "../../shared/kube/objects.ts";
import { Arena, inParallel, median, namesOf, requestsFromNow } from "./arena.ts";
import { type Contender, type ContenderName, contenders } from "./contenders.ts";
import { type CpuTimes, cpuTimes } from "./cpu.ts";
import { NAMESPACE, type Workload } from "./workloads.ts";

const SINGLES = 40;
/** The objects that are created or deleted in one pause. More would outlast the watches of a stopped process. */
const BATCH = 1000;
const TURNS = 4;
const QUIET_MS = 250;

/** Milliseconds for each object: of the contender's own time, and of each program's CPU in that time. */
interface Cost {
  ms: number;
  cpu: CpuTimes;
}

export async function drive(
  arena: Arena,
  contender: Contender,
  names: string[],
  until: "ready" | "gone",
  message?: string,
): Promise<Cost> {
  let elapsed = 0;
  const cpu: CpuTimes = {};
  for (let first = 0; first < names.length; first += BATCH) {
    const batch = names.slice(first, first + BATCH);
    const ends = batch.map((name) => arena.when(name, until));
    const objects: KubeObject[] = [];
    contender.pause();
    await inParallel(batch, async (name) => {
      if (until === "ready") await arena.createInputs(name);
      objects.push(await (until === "ready" ? arena.create(name, message) : arena.delete(name)));
    });
    const before = cpuTimes();
    const started = performance.now();
    await contender.resume(objects);
    elapsed += Math.max(...(await Promise.all(ends))) - started;
    for (const [name, ms] of Object.entries(cpuTimes()))
      cpu[name] = (cpu[name] ?? 0) + (ms - before[name]) / names.length;
  }
  return { ms: elapsed / names.length, cpu };
}

/** The time from create to Ready, for an object that comes alone. */
async function latency(arena: Arena, contender: Contender, name: string): Promise<number> {
  await arena.createInputs(name);
  const ready = arena.when(name, "ready");
  const started = performance.now();
  await contender.resume([await arena.create(name)]);
  return (await ready) - started;
}

/** Waits until no object in the namespace changes any more, since Ready does not wait for a Deployment's Pods. */
async function untilQuiet({ plane }: Arena): Promise<void> {
  const count = async () => (await plane.audit()).filter(({ namespace }) => namespace === NAMESPACE).length;
  for (let last = -1, now = await count(); now !== last; now = await count()) {
    last = now;
    await delay(QUIET_MS);
  }
}

function meanOf(turns: Cost[]): Cost {
  const mean = (figure: (turn: Cost) => number) => turns.reduce((sum, turn) => sum + figure(turn), 0) / turns.length;
  const cpu = Object.keys(turns[0].cpu).map((name) => [name, mean(({ cpu }) => cpu[name])]);
  return { ms: mean(({ ms }) => ms), cpu: Object.fromEntries(cpu) };
}

async function enter(arena: Arena, name: ContenderName, delayMs: number) {
  if (delayMs > 0) await arena.addDelay(delayMs);
  const contender = await contenders[name](arena);
  const costs: Record<"ready" | "gone", Cost[]> = { ready: [], gone: [] };
  return { arena, contender, ...costs, singles: [] as number[], requests: await requestsFromNow(arena.plane) };
}

/**
 * The floor and one other contender, each on a control plane of its own. They take short turns, because a virtual
 * machine's speed changes from one minute to the next.
 */
export function lifecycle(workload: Workload, name: ContenderName, count: number, delayMs = 0) {
  return Arena.with(workload, (first) =>
    Arena.with(workload, async (second) => {
      const sides = [await enter(first, "floor", delayMs), await enter(second, name, delayMs)];
      const inTurn = (turn: number) => (turn % 2 ? sides.toReversed() : sides);
      for (const until of ["ready", "gone"] as const) {
        for (let turn = 0; turn < TURNS; turn++) {
          const names = namesOf(count).filter((_, index) => index % TURNS === turn);
          for (const side of inTurn(turn)) {
            side[until].push(await drive(side.arena, side.contender, names, until));
            await untilQuiet(side.arena);
          }
        }
      }
      const requests = await Promise.all(sides.map((side) => side.requests()));
      for (const [turn, single] of namesOf(Math.min(SINGLES, count), "single").entries()) {
        for (const { arena, contender, singles } of inTurn(turn)) {
          singles.push(await latency(arena, contender, single));
          await delay(QUIET_MS);
        }
      }
      const each = (entries) => entries.filter(({ namespace }) => namespace === NAMESPACE).length / count;
      const [floor, own] = sides.map(({ ready, gone, singles }, index) => ({
        ...{ converge: meanOf(ready), teardown: meanOf(gone), p50: median(singles) },
        ...{ reads: each(requests[index].reads), writes: each(requests[index].writes) },
      }));
      return { floor, own };
    }),
  );
}
