import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { install } from "../../infra/deploy/install.ts";
import { type ControlPlane, startControlPlane } from "../../infra/local/control-plane.ts";
import { jsonLines } from "../../infra/watcher/watch/json-lines.ts";
import { generateCrd } from "../../shared/crd/generate.ts";
import type { KubeObject } from "../../shared/kube/objects.ts";
import widget from "./widget.ts";

export const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
export const WIDGET = fileURLToPath(new URL("widget.ts", import.meta.url));
export const NAMESPACE = "bench";
export const WIDGETS = `/apis/bench.unmoor.dev/v1/namespaces/${NAMESPACE}/widgets`;
/** With a folder in this variable, each unmoor process leaves a CPU profile there. */
const PROFILING = process.env.BENCH_PROFILES ? ["--cpu-prof", `--cpu-prof-dir=${process.env.BENCH_PROFILES}`] : [];
const AT_ONCE = 16;

export async function inParallel<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      for (const item of queue) await work(item);
    }),
  );
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** One unmoor command, started and listening. */
export class Process {
  url = "";
  child!: ChildProcess;

  static async start(args: string[], readyAt: string): Promise<Process> {
    const started = new Process();
    started.child = spawn(process.execPath, [...PROFILING, CLI, ...args], { stdio: ["ignore", "inherit", "pipe"] });
    const { stderr } = started.child;
    const lines = createInterface({ input: stderr });
    await new Promise((resolve, reject) => {
      started.child.on("exit", (code) => reject(new Error(`unmoor ${args[0]} ended with code ${code}`)));
      lines.on("line", (line) => {
        const entry = line.startsWith("{") ? JSON.parse(line) : { level: "error" };
        if (entry.level !== "info") console.error(line);
        if (entry.message === "listening") started.url = entry.url;
        if (entry.message === readyAt) resolve(undefined);
      });
    });
    // Reading the log line by line from here on would take CPU from what is measured.
    lines.close();
    stderr
      .on("data", (chunk) => /"level":"(warn|error)"|^error: /m.test(chunk) && console.error(String(chunk)))
      .resume();
    return started;
  }

  /** Resident memory. Linux only. */
  mebibytes(): number {
    return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${this.child.pid}/status`, "utf8"))?.[1]) / 1024;
  }

  async stop(): Promise<void> {
    if (this.child.kill("SIGCONT") && this.child.kill("SIGTERM")) await once(this.child, "exit");
  }
}

/** A fresh control plane, and a watch that tells when each Widget became Ready or went. */
export class Arena {
  plane!: ControlPlane;
  /** With the contender's identity, so that the audit log tells its requests from the driver's. */
  kubeconfig!: string;
  readonly processes: Process[] = [];
  readonly #waiting = new Map<string, (time: number) => void>();
  readonly #stopped = new AbortController();

  static async with<T>(work: (arena: Arena) => Promise<T>): Promise<T> {
    const arena = new Arena();
    arena.plane = await startControlPlane({ crds: [generateCrd(widget)] });
    try {
      arena.kubeconfig = await arena.plane.kubeconfigFor("unmoor");
      await install(arena.plane.client, [widget]);
      await arena.plane.client.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE } });
      await arena.#follow();
      return await work(arena);
    } finally {
      arena.#stopped.abort();
      await arena.stopProcesses();
      await arena.plane.stop();
    }
  }

  async start(command: string, ...flags: string[]): Promise<Process> {
    const args = [command, WIDGET, "--kubeconfig", this.kubeconfig, ...flags];
    const started = await Process.start(args, command === "serve" ? "listening" : "watching");
    this.processes.push(started);
    return started;
  }

  async stopProcesses(): Promise<void> {
    await Promise.all(this.processes.splice(0).map((each) => each.stop()));
  }

  create(name: string, message = "hello"): Promise<KubeObject> {
    const body = { apiVersion: "bench.unmoor.dev/v1", kind: "Widget", metadata: { name }, spec: { message } };
    return this.plane.client.transport.request({ method: "POST", path: WIDGETS, body });
  }

  delete(name: string): Promise<KubeObject> {
    return this.plane.client.transport.request({ method: "DELETE", path: `${WIDGETS}/${name}` });
  }

  /** The time at which the watch shows that. To be asked before it can happen. */
  when(name: string, what: "ready" | "gone"): Promise<number> {
    return new Promise((resolve) => this.#waiting.set(`${what} ${name}`, resolve));
  }

  async #follow(): Promise<void> {
    const { transport } = this.plane.client;
    const { signal } = this.#stopped;
    let { resourceVersion } = (await transport.request<KubeObject>({ path: WIDGETS })).metadata;
    const watch = async (): Promise<void> => {
      const stream = await transport.stream({ path: WIDGETS, query: { watch: true, resourceVersion }, signal });
      for await (const events of jsonLines(stream)) {
        for (const { type, object } of events) {
          if (type === "ERROR") throw new Error(`the driver's watch failed: ${object.message}`);
          resourceVersion = object.metadata.resourceVersion;
          const ready = object.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
          const key = `${type === "DELETED" ? "gone" : ready && "ready"} ${object.metadata.name}`;
          this.#waiting.get(key)?.(performance.now());
          this.#waiting.delete(key);
        }
      }
    };
    void (async () => {
      while (!signal.aborted) await watch().catch((error) => signal.aborted || Promise.reject(error));
    })();
  }
}
