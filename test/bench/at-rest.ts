// What unmoor costs when there is nothing to do: the watcher's memory, and a restart.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { install } from "../../infra/deploy/install.ts";
import { Arena, inParallel, median, namesOf, requestsFromNow } from "./arena.ts";
import { signalled } from "./contenders.ts";
import { type Process, precompile, SCRATCH } from "./process.ts";
import { drive } from "./rates.ts";
import { widgetFunction } from "./widget.ts";
import { NAMESPACE, widgets } from "./workloads.ts";

/** Node sizes its heap by the container's memory limit. These are its sizes under the 512 MiB of `unmoor manifests`. */
const IN_POD = ["--max-old-space-size=256", "--max-semi-space-size=1"];
/** V8 gives memory back once a process has been idle for a while. */
const IDLE_MS = 20_000;
/** What one restart leaves the control plane to do must not slow the next. */
const PAUSE_MS = 2_000;

/** As it is deployed, with probes and metrics. */
function startWatcher(arena: Arena, functions: Process, nodeFlags: string[], modules: string[] = []) {
  return arena.start(["watch", ...modules, "--sink", functions.url, "--port=0", "--metrics-port=0"], nodeFlags);
}

async function memoryAtRest(watcher: Process) {
  await watcher.rest();
  await delay(IDLE_MS);
  return watcher.memory();
}

/** Makes a Widget while nothing runs, and starts unmoor. The time runs from the watcher's start until that is Ready. */
async function restart(arena: Arena, name: string): Promise<{ ms: number; watcher: Process }> {
  await delay(PAUSE_MS);
  const ready = arena.when(name, "ready");
  await arena.create(name);
  const functions = await arena.start(["serve", "--port=0"]);
  const started = performance.now();
  const watcher = await startWatcher(arena, functions, []);
  return { ms: (await ready) - started, watcher };
}

/** Brings that many Widgets to Ready, and restarts among them. Restarts on an empty control plane come in between. */
export function crowd(count: number, rounds: number, message?: string) {
  return Arena.with(widgets, async (arena) => {
    const inPod = await startWatcher(arena, await arena.start(["serve", "--port=0"]), IN_POD);
    await drive(arena, signalled(arena), namesOf(count), "ready", message);
    const memory = await memoryAtRest(inPod);
    await arena.stopProcesses();

    const runs = [];
    await Arena.with(widgets, async (empty) => {
      // By these names, a new Widget comes last in every list.
      for (const name of namesOf(rounds, "z")) {
        const { ms: aloneMs } = await restart(empty, name);
        await drive(empty, signalled(empty), [name], "gone");
        await empty.stopProcesses();
        runs.push({ aloneMs, ...(await restartAmongOthers(arena, name)) });
      }
    });
    const middle = (figure: string) => median(runs.map((run) => run[figure]));
    const most = (figure: string) => Math.max(...runs.map((run) => run[figure]));
    return {
      memory,
      ...{
        aloneMs: middle("aloneMs"),
        amongMs: middle("amongMs"),
        ratio: median(runs.map((run) => run.amongMs / run.aloneMs)),
      },
      ...{ peakWithoutLimit: most("peak"), events: most("events"), reads: most("reads"), writes: most("writes") },
    };
  });
}

async function restartAmongOthers(arena: Arena, name: string) {
  const requests = await requestsFromNow(arena.plane);
  const { ms: amongMs, watcher } = await restart(arena, name);
  const events = await watcher.rest();
  const { peak } = watcher.memory();
  await arena.stopProcesses();
  const { reads, writes } = await requests();
  const needless = writes.filter((write) => write.namespace === NAMESPACE && !write.name?.startsWith(name));
  return { amongMs, peak, events, reads: reads.length, writes: needless.length };
}

/** The memory of one watcher for that many functions, each of a kind of its own with `each` settled objects. */
export function manyFunctions(count: number, each: number) {
  return Arena.with(widgets, async (arena) => {
    const { client } = arena.plane;
    const others = namesOf(count - 1, "Widget");
    const modules = others.map((kind) => {
      const file = join(SCRATCH, `${kind}.ts`);
      const source = `import { widgetFunction } from ${JSON.stringify(widgets.file)};`;
      writeFileSync(file, `${source}\nexport default widgetFunction("${kind}");`);
      return file;
    });
    precompile(modules);
    await install(client, others.map(widgetFunction));
    for (const kind of ["Widget", ...others]) {
      await inParallel(namesOf(each, `${kind.toLowerCase()}-`), (name) => {
        const metadata = { namespace: NAMESPACE, name };
        return client.create({ apiVersion: "bench.unmoor.dev/v1", kind, metadata, spec: { message: "hello" } });
      });
    }
    const functions = await arena.start(["serve", ...modules, "--port=0"], IN_POD);
    const watcher = await memoryAtRest(await startWatcher(arena, functions, IN_POD, modules));
    return { watcher: watcher.now, functions: functions.memory().now };
  });
}
