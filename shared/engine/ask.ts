import type { Kind } from "../definition/kinds.ts";
import type { ChildFailure, LiveChildren, Observation, Outcome } from "../definition/outcome.ts";
import { isRecord } from "../json.ts";
import { type KubeObject, kindKey, kindOf } from "../kube/objects.ts";
import { isChildOf } from "../stored/index.ts";
import type { LiveMap } from "./children.ts";
import type { Report } from "./conditions.ts";
import { readContext, withTimeout } from "./context.ts";
import type { View } from "./parent.ts";
import { type Pass, StaleError } from "./pass.ts";

const RECONCILE_TIMEOUT_S = 30;

/** Runs the function. What it throws becomes an outcome that leaves everything as it is. */
export async function ask(
  pass: Pass,
  { stored }: View,
  seen: KubeObject[],
  protect: () => Promise<void>,
): Promise<Outcome<unknown>> {
  const { rawSpec: _, ...parent } = stored;
  let protecting: Promise<void> | undefined;
  try {
    const outcome = await withTimeout("reconcile", RECONCILE_TIMEOUT_S, (signal) =>
      pass.fn.reconcile(parent, {
        ...readContext(pass, seen),
        signal,
        async call(description, effect) {
          signal.throwIfAborted();
          protecting ??= protect();
          await protecting;
          pass.journal.writes.push({ verb: "call", target: description });
          return pass.runtime.writer && effect(signal);
        },
      }),
    );
    if (outcome !== undefined && (!isRecord(outcome) || "kind" in outcome)) {
      throw new Error("reconcile must return an object such as { children, status }");
    }
    const unknown = Object.keys(outcome ?? {}).find((key) => !OUTCOME_FIELDS.has(key));
    if (unknown) throw new Error(`reconcile returned "${unknown}", which is not part of an outcome`);
    return outcome ?? {};
  } catch (error) {
    if (error instanceof StaleError) throw error;
    return { error: error ?? new Error("reconcile threw nothing") };
  }
}

const OUTCOME_FIELDS = new Set<string>([
  ...(["children", "inherited", "keep", "actions", "status", "conditions"] satisfies (keyof Outcome<unknown>)[]),
  ...(["unsupported", "error", "requeueAfterSeconds"] satisfies (keyof Outcome<unknown>)[]),
]);

/** The function's status and conditions, given the children as they are now. */
export function observation(
  pass: Pass,
  { status, conditions }: Observation<unknown>,
  live: LiveMap,
  failures: ChildFailure[] = [],
): Report {
  const find: LiveChildren = <T>(kind: Kind<T>, name: string) => {
    const matches = [...live.values()].filter(
      (child) =>
        child.metadata.name === name && kindKey(kindOf(child)) === kindKey(kind) && isChildOf(child, pass.marker),
    );
    const home = matches.find(({ metadata }) => metadata.namespace === pass.observed.metadata.namespace);
    return structuredClone(home ?? matches[0]) as T | undefined;
  };
  return {
    status: typeof status === "function" ? status(find, structuredClone(failures)) : status,
    conditions: typeof conditions === "function" ? conditions(find, structuredClone(failures)) : conditions,
  };
}
