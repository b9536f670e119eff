// Stops rewriting a child whose manifest keeps changing although nothing that the function was given does.
import { digest } from "../../json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { isChildOf, type Mark } from "../../stored/index.ts";
import type { PlanContext } from "../context.ts";
import type { Difference } from "../diff/meaning.ts";
import { timestamp } from "../steps.ts";

type Churn = NonNullable<Mark["churn"]>;

/** Digests of what the function was given: all of it, and all but its own children and status. */
export interface InputDigests {
  all: string;
  foreign: string;
}

/** This many rewrites in a row with no input changed mean that the function's output does not settle. */
const LIMIT = 3;
const GAP_MS = 10_000;
const PAUSE_MS = 300_000;

/** `read` are the objects that the function has read. */
export function inputsOf({ view: { stored }, marker }: PlanContext, read: KubeObject[]): InputDigests {
  const { generation, labels, annotations } = stored.metadata;
  const digestOf = (objects: KubeObject[], status?: unknown): string => {
    const versions = objects.map(({ metadata }) => metadata.resourceVersion).sort();
    return digest([generation, labels, annotations, status, versions], 8);
  };
  // A function may step by its own status. The engine's part is left out, or reporting the churn would look like a change.
  return {
    all: digestOf(read, { ...stored.status, conditions: undefined, observedGeneration: undefined }),
    foreign: digestOf(read.filter((object) => !isChildOf(object, marker))),
  };
}

export function isChurning(churn: Churn, inputs: InputDigests, now: Date): boolean {
  const sameInputs = churn.inputs === inputs.all || churn.inputs === inputs.foreign;
  return churn.count >= LIMIT && sameInputs && now.getTime() - Date.parse(churn.at) < PAUSE_MS;
}

/**
 * Values may follow the clock, the outside world or the child itself, so their changes count only in quick succession. A
 * list that merely changes its order counts at any pace. It cannot be sorted instead, since order can carry meaning.
 */
export function countChurn(
  last: Churn | undefined,
  changes: Difference[],
  inputs: InputDigests,
  now: Date,
): Churn | undefined {
  if (!changes[0]) return undefined;
  const reordered = changes.every((change) => change.reordered);
  const basis = reordered ? inputs.foreign : inputs.all;
  const continues = last?.inputs === basis && (reordered || now.getTime() - Date.parse(last.at) < GAP_MS);
  return { inputs: basis, count: continues ? last.count + 1 : 1, at: timestamp(now), field: changes[0].field };
}
