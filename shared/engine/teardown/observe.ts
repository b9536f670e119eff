import { kinds } from "../../definition/kinds.ts";
import { type Members, type Need, runsTask, type Stage } from "../../definition/stages.ts";
import { type KubeObject, refTo } from "../../kube/objects.ts";
import { isEmptySelector } from "../../kube/selector.ts";
import { canOwn, type Entry, isGuardedBy, type Progress, progressOf } from "../../stored/index.ts";
import { messageOf } from "../../text.ts";
import type { ObserveContext } from "../context.ts";
import { DeadlineError } from "../deadline.ts";
import { requireDeclared, usesIn } from "../hooks/declared.ts";
import { teardownContextOf } from "../hooks/view.ts";
import { endsAttempt, type Problem, Reason, StaleError } from "../problem.ts";
import type { KnownObjects } from "../protect/observe-inventory.ts";
import {
  isOver,
  type Member,
  mayBeMember,
  memberNamespace,
  placeOf,
  REMAINING,
  type StageState,
  type Teardown,
  teardownOf,
} from "./model.ts";
import { faultInStages, requireFindable, requireInScope } from "./scope.ts";

/** What a function's `needs` and `teardown` say of one parent. */
export interface DeclaredTeardown {
  stages: Stage[];
  needed: { need: string; object: KubeObject }[];
  /** The inputs that do not exist. */
  missing: Need<unknown>[];
}

export interface ObservedStage extends StageState {
  definition: Stage;
  /** Why its members are not complete. */
  error?: unknown;
}

/** The children that the inventory lists. The inputs are read beside them, and a failure of that waits until they are used. */
export async function observeListed({ fn, reads }: ObserveContext, known: KnownObjects): Promise<KubeObject[]> {
  const inputs = reads.findAll(known.guarded.filter(({ need }) => need));
  // `whileDeleting` may look at the children, which would otherwise be read twice.
  const children = reads.findAll(known.children, { metadataOnly: !fn.whileDeleting });
  await Promise.allSettled([inputs, children]);
  return children;
}

/** Reads the needed inputs and asks the function for its stages. `guarded` names the inputs if the spec no longer can. */
export async function observeDeclared(context: ObserveContext, guarded: Entry[]): Promise<DeclaredTeardown> {
  const { fn, view } = context;
  const { needed, missing } = await observeNeeded(context, view.invalid ? guarded : []);
  const inputs = Object.fromEntries(needed.map(({ need, object }) => [need, structuredClone(object)]));
  const stages = stagesOf(context, inputs);
  for (const { kind, use } of usesIn(stages)) requireDeclared(fn, kind, use);
  for (const members of stages.flatMap((stage) => stage.members)) await requireInScope(context, members);
  return { stages, needed, missing };
}

function stagesOf(context: ObserveContext, inputs: Record<string, KubeObject>): Stage[] {
  try {
    const { fn, view, parent } = context;
    const stages = fn.teardown?.(view.stored, inputs, teardownContextOf(fn, parent)) ?? [];
    if (!Array.isArray(stages)) throw new Error("teardown must return a list of stages, and cannot be async");
    const names = new Set([REMAINING.name]);
    for (const { name } of stages) {
      if (names.has(name)) throw new Error(`the stage name "${name}" is taken`);
      names.add(name);
    }
    return stages;
  } catch (error) {
    throw faultInStages(context, error);
  }
}

/**
 * The teardown up to its first stage that is not over, leaving out the stages up to `after`. They are read in turn,
 * because an earlier stage's members may add to a later one until they are gone.
 */
export async function observeTeardown(
  context: ObserveContext,
  stages: Stage[],
  children: KubeObject[],
  after?: Stage,
): Promise<Teardown<ObservedStage>> {
  const { marker, observed: parent } = context;
  const all = [...stages, REMAINING];
  const related = context.remaining(children);
  const places = new Map(related.map((child) => [child, placeOf(refTo(child), marker, stages)]));
  const read: ObservedStage[] = [];
  const build = (): Teardown<ObservedStage> =>
    teardownOf({ marker, parent, related, stages: read, placeOf: (child) => places.get(child) });
  for (const stage of all.slice(after ? all.indexOf(after) + 1 : 0)) {
    if (stage !== all[0]) context.reads.forgetLists();
    read.push(await observeStage(context, stage));
    const teardown = build();
    if (!teardown.stages.every((state) => isOver(state, teardown.progress))) return teardown;
  }
  return build();
}

/** Reads the parent again. It throws if another pass has ended the teardown meanwhile, or has got to where `isPast` says. */
export async function confirmStillDue(
  { reads, observed, fn, finalizers }: ObserveContext,
  isPast: (progress: Progress) => boolean | undefined,
): Promise<void> {
  const parent = await reads.cluster.get(refTo(observed), { metadataOnly: true });
  const goesOn = parent?.metadata.finalizers?.some((name) => finalizers.includes(name));
  if (parent?.metadata.uid !== observed.metadata.uid || !goesOn || isPast(progressOf(parent, fn.name))) {
    throw new StaleError("the object changed during the pass");
  }
}

/** A stage without its children. A failure to read its members holds up the teardown only when its turn comes. */
export async function observeStage(context: ObserveContext, definition: Stage): Promise<ObservedStage> {
  const state = { definition, name: definition.name, work: runsTask(definition) ? "cleanup" : "members" } as const;
  try {
    return { ...state, members: await observeMembers(context, definition.members), complete: true };
  } catch (error) {
    return { ...state, members: [], complete: false, error };
  }
}

/** The members that are selected by name or label, as opposed to children. */
export async function observeMembers(context: ObserveContext, selections: Members[]): Promise<Member[]> {
  return (await Promise.all(selections.map((selection) => observeSelection(context, selection)))).flat();
}

/** For a look ahead. A stage whose kind is missing says so when its turn comes, and has no members until then. */
export function withOptionalKinds(selections: Members[]): Members[] {
  return selections.map((selection) => ({ ...selection, kindRequired: false }));
}

/** For a look ahead too. Members that cannot be read leave a gap in the protection, and hold up no other stage's. */
export function gapIn({ name }: Stage, error: unknown): Problem {
  if (endsAttempt(error) || error instanceof DeadlineError) throw error;
  return { reason: Reason.unprotected, message: `the members of stage ${name} cannot be found: ${messageOf(error)}` };
}

async function observeSelection(context: ObserveContext, selection: Members): Promise<Member[]> {
  const { reads, marker, remaining } = context;
  if (selection.by === "children") return [];
  const { where, delete: deletes = true, propagation } = selection;
  const metadataOnly = !where && typeof deletes === "boolean";
  await requireFindable(context, selection);
  // Metadata is the same in every version, whereas the function's tests are written for one.
  const kind = metadataOnly ? await reads.inServedVersion(selection.kind) : selection.kind;
  const read = readSelected(context, { ...selection, kind }, metadataOnly);
  const objects = (await (selection.kindRequired ? read : reads.unlessNotServed(kind, read))) ?? [];
  return remaining(objects)
    .filter((object) => mayBeMember(object, marker) && (where?.(object) ?? true))
    .map((object) => {
      const deleted = typeof deletes === "boolean" ? deletes : deletes(object);
      return { object, role: deleted ? "deleted" : "awaited", propagation };
    });
}

async function readSelected(
  { reads, marker }: ObserveContext,
  selection: Exclude<Members, { by: "children" }>,
  metadataOnly: boolean,
): Promise<KubeObject[]> {
  const { kind, namespaceSelector } = selection;
  const namespace = namespaceSelector ? undefined : (selection.namespace ?? memberNamespace(marker.parent));
  const isSpread = namespaceSelector && (await reads.cluster.resource(kind))?.namespaced;
  if (selection.by === "name" && !isSpread) {
    const object = await reads.read(kind, selection.name, { namespace, metadataOnly });
    return object ? [object] : [];
  }
  const listed = await reads.list(kind, {
    namespace,
    metadataOnly,
    ...(selection.by === "selector" && { selector: selection.selector }),
  });
  const objects = listed.filter(({ metadata }) => selection.by !== "name" || metadata.name === selection.name);
  if (!isSpread || isEmptySelector(namespaceSelector)) return objects;
  const selected = await reads.list(kinds.Namespace, { selector: namespaceSelector, metadataOnly: true });
  const names = new Set(selected.map(({ metadata }) => metadata.name));
  return objects.filter(({ metadata }) => names.has(String(metadata.namespace)));
}

async function observeNeeded(context: ObserveContext, recorded: Entry[]): Promise<Omit<DeclaredTeardown, "stages">> {
  const { fn, reads, marker, view } = context;
  const found = new Map<string, KubeObject>();
  const missing: Need<unknown>[] = [];
  for (const [need, input] of Object.entries(fn.needs?.(view.stored, { settings: fn.configured }) ?? {})) {
    if (!input) continue;
    requireDeclared(fn, input.kind, "read");
    await requireInScope(context, input);
    const { namespace = memberNamespace(marker.parent) } = input;
    const read = await reads.unlessNotServed(input.kind, reads.read(input.kind, input.name, { namespace }));
    const [object] = context.remaining(read ? [read] : []);
    if (!object) missing.push(input);
    else if (object.metadata.uid !== marker.parent.uid) found.set(need, object);
  }
  // Whoever edits the parent can forge the record, and must not pass the operator's own Secret off as another input.
  const named = new Set([...found.values()].map(({ metadata }) => metadata.uid));
  for (const { need, ...ref } of recorded) {
    if (!need || found.has(need)) continue;
    const object = await reads.find(ref);
    if (!object || !isGuardedBy(object.metadata, marker)) continue;
    if (canOwn(marker.parent, ref) || !named.has(object.metadata.uid)) found.set(need, object);
  }
  return { needed: [...found].map(([need, object]) => ({ need, object })), missing };
}
