import { describeRef, refTo } from "../../shared/kube/objects.ts";
import { nameOf } from "../inspect/index.ts";
import type { Consequence } from "./consequences.ts";
import type { Operation } from "./operation.ts";
import type { ReleasePlan, Removal } from "./plan.ts";

const STATES = { live: "is not being deleted", deleting: "is being deleted", gone: "is gone" };
const ORDER: Consequence["type"][] = ["unknown", "cleanup", "stays", "unordered", "finalizer"];

/** What will be done, and what comes of it. */
export function previewLines({ plans, installed = [] }: Operation): string[] {
  return [
    ...plans.flatMap(planLines),
    ...installed.map(
      ({ object, kept }) => `${kept ? "keep" : "delete"} ${describeRef(object)}${kept ? `: ${kept}` : ""}`,
    ),
  ];
}

function planLines({ object, state, removals, leftBehind, notes }: ReleasePlan): string[] {
  const name = object.name ? describeRef(object) : `The object with uid ${object.uid}`;
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [`  ${title}:`, ...lines.map((line) => `    ${line}`)] : [];
  const messages = ORDER.flatMap((type) =>
    leftBehind.flatMap((each) => (each.type === type ? each.message : [])).sort(),
  );
  return [
    removals.length > 0
      ? `${name} ${STATES[state]}`
      : `${name} has no finalizer or hold ${notes.length > 0 ? "to remove" : "of unmoor's"}`,
    ...section("to remove", removals.map(describeRemoval)),
    ...section(state === "live" ? "left behind, should it be deleted" : "left behind", messages),
    ...notes.map((note) => `  note: ${note}`),
  ];
}

function describeRemoval({ object, finalizers, hold, witness }: Removal): string {
  const name = nameOf(object);
  if (witness) return `${name}, which is unmoor's own`;
  return `${[...(hold ? ["the hold"] : []), ...finalizers.map((each) => `finalizer ${each}`)].join(" and ")} on ${name}`;
}

/** What was done, also when that is not everything. */
export function outcomeLines({ plans, installed = [] }: Operation): string[] {
  const removals = plans.flatMap((plan) => plan.removals);
  const done = removals.filter(({ outcome }) => outcome === "removed" || outcome === "gone").length;
  return [
    ...(removals.length > 0 ? [`${done} of ${removals.length} removed`] : []),
    ...installed.flatMap(({ object, outcome, kept }) =>
      outcome ? `${describeRef(object)} ${kept ? `kept: ${kept}` : "deleted"}` : [],
    ),
  ];
}

export function asJson({ plans, installed, warnings }: Operation, dryRun: boolean): unknown {
  const objects = plans.map(({ object, state, removals, leftBehind, notes }) => {
    const shown = removals.map(({ object, finalizers, hold, witness, outcome = "planned" }) => ({
      object: refTo(object),
      finalizers,
      hold,
      witness,
      outcome,
    }));
    return { object, state, removals: shown, leftBehind, notes };
  });
  const others = installed?.map(({ object, kept, outcome = kept ? "kept" : "planned" }) => ({
    object,
    outcome,
    reason: kept,
  }));
  return { dryRun, objects, installed: others, warnings };
}
