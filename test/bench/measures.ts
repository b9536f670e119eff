import { setTimeout as delay } from "node:timers/promises";
import type { KubeObject } from "../../shared/kube/objects.ts";
import { Arena, inParallel, median, NAMESPACE } from "./arena.ts";
import { type Contender, type ContenderName, contenders } from "./contenders.ts";
import { type CpuTimes, cpuTimes } from "./cpu.ts";

const SINGLES = 40;
/** The Widgets that are created or deleted in one pause. More would outlast the watches of a stopped process. */
const BATCH = 1000;

const namesOf = (count: number, prefix = "w") => Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** Milliseconds for each Widget: of the contender's own time, and of each program's CPU in that time. */
async function drive(arena: Arena, contender: Contender, names: string[], until: "ready" | "gone", message?: string) {
  let elapsed = 0;
  const cpu: CpuTimes = {};
  for (let first = 0; first < names.length; first += BATCH) {
    const batch = names.slice(first, first + BATCH);
    const ends = batch.map((name) => arena.when(name, until));
    const widgets: KubeObject[] = [];
    contender.pause();
    await inParallel(batch, async (name) =>
      widgets.push(await (until === "ready" ? arena.create(name, message) : arena.delete(name))),
    );
    const before = cpuTimes();
    const started = performance.now();
    await contender.resume(widgets);
    elapsed += Math.max(...(await Promise.all(ends))) - started;
    for (const [name, ms] of Object.entries(cpuTimes()))
      cpu[name] = (cpu[name] ?? 0) + (ms - before[name]) / names.length;
  }
  return { ms: elapsed / names.length, cpu };
}

/** The median time from create to Ready, for one Widget at a time. */
async function latency(arena: Arena, contender: Contender, names: string[]): Promise<number> {
  const times: number[] = [];
  for (const name of names) {
    const ready = arena.when(name, "ready");
    const started = performance.now();
    await contender.resume([await arena.create(name)]);
    times.push((await ready) - started);
    await delay(20);
  }
  return median(times);
}

async function requestsSince(arena: Arena, since = 0) {
  const all = await arena.plane.audit();
  const own = all.filter(
    ({ sequence, user, namespace }) => sequence > since && user === "unmoor" && namespace === NAMESPACE,
  );
  const reads = own.filter(({ verb }) => verb === "get" || verb === "list").length;
  return { reads, writes: own.length - reads, mark: all.at(-1)?.sequence };
}

export function lifecycle(name: ContenderName, count: number) {
  return Arena.with(async (arena) => {
    const contender = await contenders[name](arena);
    const converge = await drive(arena, contender, namesOf(count), "ready");
    const teardown = await drive(arena, contender, namesOf(count), "gone");
    const { reads, writes } = await requestsSince(arena);
    const p50 = await latency(arena, contender, namesOf(SINGLES, "single"));
    return { converge, teardown, p50, reads: reads / count, writes: writes / count };
  });
}

/** The resident memory of a watcher with probes and metrics, as it is deployed, once it has brought every Widget to Ready. */
export function watcherMemory(count: number, messageBytes: number): Promise<number> {
  return Arena.with(async (arena) => {
    const contender = await contenders["watch + serve"](arena, "--port=0", "--metrics-port=0");
    await drive(arena, contender, namesOf(count), "ready", "x".repeat(messageBytes));
    return arena.processes[1].mebibytes();
  });
}

/** Restarts `run` over settled Widgets, and creates new ones while it is still going through them. */
export function restart(count: number) {
  return Arena.with(async (arena) => {
    const before = await contenders.run(arena);
    await drive(arena, before, namesOf(count), "ready");
    const idle = await latency(arena, before, namesOf(SINGLES, "idle"));
    await arena.stopProcesses();
    const { mark } = await requestsSince(arena);
    const fresh = namesOf(Math.min(SINGLES, Math.ceil(count / 100)), "busy");
    const busy = await latency(arena, await contenders.run(arena), fresh);
    const seen = async () => {
      const entries = (await arena.plane.audit()).filter(({ sequence, user }) => sequence > mark && user === "unmoor");
      const settled = entries.filter(({ name, verb }) => verb !== "watch" && /^(w|idle)\d/.test(name ?? ""));
      const read = new Set(settled.filter(({ resource }) => resource === "widgets").map(({ name }) => name));
      return { done: read.size >= count, writes: settled.filter(({ verb }) => verb !== "get").length };
    };
    if ((await seen()).done)
      throw new Error("the start-up pass was over too soon to measure during it; use more Widgets");
    while (!(await seen()).done) await delay(2000);
    return { idle, busy, writes: (await seen()).writes };
  });
}
