import type { FunctionDefinition } from "../../shared/definition/function.ts";
import { runPass } from "../../shared/engine/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { handleTrigger } from "../../shared/host/index.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { describeRef, kindOf, type ObjectRef } from "../../shared/kube/objects.ts";
import { createLogger } from "../../shared/log.ts";
import { startWatcher } from "../watcher/index.ts";
import { until } from "./wait.ts";

export interface RunningFunctions {
  /** Resolves when no pass is under way or waiting for its turn. */
  idle(): Promise<void>;
  /** Runs one pass now, in addition to those that the watcher asks for. */
  reconcile(target: ObjectRef): Promise<void>;
  stop(): Promise<void>;
}

/** Runs the watcher and the functions in the test's own process, so that spies and coverage see them. */
export async function startFunctions(
  functions: readonly FunctionDefinition[],
  client: KubeClient,
): Promise<RunningFunctions> {
  // The log goes to the console, because vitest shows that under the test that was running.
  const log = createLogger({
    level: "warn",
    format: "text",
    stream: { write: (line) => console.warn(line.trimEnd()) },
  });
  const runtime = { reader: client, writer: client, log };
  const watcher = startWatcher({
    ...{ client, functions, log },
    deliver: (trigger) => handleTrigger(functions, trigger, runtime),
  });
  await watcher.ready;
  return {
    async idle() {
      await until("the functions to be idle", () => watcher.isIdle());
    },
    async reconcile(target) {
      const { group, kind } = kindOf(target);
      const matching = functions.filter(({ resource }) => resource.group === group && resource.kind === kind);
      if (matching.length === 0) throw new Error(`none of the functions given to useCluster reconciles ${kind}`);
      for (const fn of matching) {
        const { type, data, found } = await runPass(fn, target, runtime);
        if (!found) throw new Error(`cannot reconcile ${describeRef(target)}: it does not exist`);
        if (type === EventType.reconcileFailed) {
          throw new Error(`the pass over ${describeRef(target)} failed: ${JSON.stringify(data)}`);
        }
      }
    },
    stop: () => watcher.stop(),
  };
}
