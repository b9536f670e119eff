import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { DescribedTeardown } from "../../shared/engine/index.ts";
import { REMAINING } from "../../shared/engine/index.ts";
import { valueAt } from "../../shared/json.ts";
import { FIELD_MANAGER } from "../../shared/kube/client.ts";
import { isDeleting, type KubeObject, kindKey, kindOf, refTo } from "../../shared/kube/objects.ts";
import { matchesSelector } from "../../shared/kube/selector.ts";
import {
  annotatedConditions,
  asConditions,
  canOwn,
  hasOtherParents,
  type Inventory,
  inventoryOf,
  isChildOf,
  isSelected,
  isWitness,
  type Marker,
  markKey,
  markOf,
  marksOn,
  type Progress,
  progressOf,
  recordKey,
  type StoredCondition,
  wasOrphaned,
} from "../../shared/stored/index.ts";
import { isKind, known, UNKNOWN } from "./facts.ts";
import { hasFinalizer, nameOf, settersOf } from "./objects.ts";
import type { Walk } from "./walk.ts";

export interface StageMember {
  object: KubeObject;
  /** `maybe`: the function's code decides whether it is a member at all. */
  role: "deleted" | "awaited" | "shared" | "maybe";
}

export interface StageView {
  name: string;
  cleanup: boolean;
  members: StageMember[];
  /** False when some members could not be read. */
  complete: boolean;
}

/** One function's teardown of one parent, as far as the cluster shows it. */
export interface Teardown {
  parent: KubeObject;
  marker: Marker;
  finalizer?: string;
  stages: StageView[];
  /** False when the stages had to be guessed from marks. */
  ordered: boolean;
  needed: KubeObject[];
  progress: Progress;
  conditions: StoredCondition[];
  paused?: string;
  orphaned: boolean;
}

const INVENTORY = /^unmoor\.dev\/inventory\.(.+)$/;
/** The finalizer on a needed input. */
export const MARK_KEY = /^unmoor\.dev\/.+\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** The teardowns that unmoor has for an object. Most objects have none. */
export function teardownsOf(walk: Walk, object: KubeObject): Teardown[] {
  const teardowns = walk.teardowns.get(object.metadata.uid) ?? findTeardowns(walk, object);
  walk.teardowns.set(object.metadata.uid, teardowns);
  return teardowns;
}

function findTeardowns(walk: Walk, object: KubeObject): Teardown[] {
  const code = walk.situation.functions.filter(
    ({ resource: { group, kind }, derived }) =>
      isKind(object, kindKey({ group, kind })) && (!derived || isSelected(object.metadata, derived.selector)),
  );
  const finalizers = new Map<string, string | undefined>();
  for (const key of Object.keys(object.metadata.annotations ?? {})) {
    const short = INVENTORY.exec(key)?.[1];
    const inventory = short && inventoryOf(object, short);
    if (!short || !inventory) continue;
    finalizers.set(code.find(({ name }) => recordKey("inventory", name) === key)?.name ?? short, inventory.finalizer);
  }
  for (const finalizer of object.metadata.finalizers ?? []) {
    if ([...finalizers.values()].includes(finalizer) || MARK_KEY.test(finalizer)) continue;
    const suffix = /^unmoor\.dev\/(.+)/.exec(finalizer)?.[1];
    // A function may use another controller's finalizer name, and that controller may be the one that set it.
    if (!suffix && !settersOf(object, finalizer).includes(FIELD_MANAGER)) continue;
    const name =
      code.find((fn) => fn.finalizer === finalizer)?.name ?? markingFunction(walk, object, finalizers, suffix);
    finalizers.set(name, finalizer);
  }
  const { previewed = [] } = walk.situation;
  const isPreviewed = (name: string): boolean =>
    previewed.some((each) => recordKey("inventory", each) === recordKey("inventory", name));
  // No finalizer can be added once deletion has begun, so a new policy would come too late.
  const drafts = isDeleting(object) ? [] : code.filter(({ name }) => isPreviewed(name));
  const applied = [...finalizers]
    .filter(([name]) => isDeleting(object) || !isPreviewed(name))
    .map(([name, finalizer]) => {
      const fn = code.find((each) => each.name === name);
      return readTeardown(walk, walk.facts.body(object), name, finalizer, fn);
    });
  return [...applied, ...drafts.map((fn) => draftTeardown(walk, object, fn))];
}

/** What a policy that is not applied would do. Nothing is marked yet, so its code is all there is to go by. */
function draftTeardown(walk: Walk, object: KubeObject, fn: FunctionDefinition): Teardown {
  const parent = walk.facts.body(object);
  const code = known(walk.facts.code(parent, fn.name));
  if (!code) walk.warnings.add(`${fn.derived?.source} gives no plan for ${nameOf(parent)}, and may block its deletion`);
  return {
    parent,
    marker: { function: fn.name, parent: { ...refTo(parent), uid: parent.metadata.uid } },
    finalizer: code?.stages.length === 1 ? undefined : fn.finalizer,
    stages: code ? stagesIn(code) : [],
    needed: code?.needed ?? [],
    paused: code?.paused,
    ...{ ordered: true, progress: {}, conditions: [], orphaned: false },
  };
}

function stagesIn({ stages }: DescribedTeardown): StageView[] {
  return stages
    .filter(({ name }) => name !== REMAINING.name)
    .map((stage) => ({ ...stage, cleanup: stage.work === "cleanup" }));
}

/** With the inventory gone, the marks still name the function. */
function markingFunction({ facts }: Walk, parent: KubeObject, taken: Map<string, unknown>, suffix?: string): string {
  const names = facts
    .dependents(parent)
    .objects.flatMap(({ metadata }) => marksOn(metadata))
    .filter((mark) => mark.parent.uid === parent.metadata.uid && !taken.has(mark.function))
    .map((mark) => mark.function);
  return names.find((name) => name === suffix) ?? names[0] ?? suffix ?? parent.kind.toLowerCase();
}

function readTeardown(
  walk: Walk,
  parent: KubeObject,
  name: string,
  finalizer: string | undefined,
  fn: FunctionDefinition | undefined,
): Teardown {
  const marker = { function: name, parent: { ...refTo(parent), uid: parent.metadata.uid } };
  const inventory = inventoryOf(parent, name);
  const progress = progressOf(parent, name);
  const code = fn && known(walk.facts.code(parent, name));
  const { tied, unreadStages, complete } = findTied(walk, marker, inventory);
  const children = tied.filter((object) => isChildOf(object, marker));
  const labelOf = (object: KubeObject): string | undefined => object.metadata.labels?.[markKey(marker)] || undefined;
  const stageOf = (child: KubeObject): string | undefined => {
    if (code) return code.placeOf(child)?.stage;
    if (isWitness(refTo(child), marker)) return undefined;
    return labelOf(child) ?? (canOwn(marker.parent, refTo(child)) ? undefined : REMAINING.name);
  };

  const declared: StageView[] =
    (code && stagesIn(code)) ??
    inventory?.stages.map((stage) => recordedStage(walk, parent, marker, stage)) ??
    guessedStages(tied, marker, progress);
  if (!code && !inventory) {
    walk.warnings.add(
      `the inventory of ${nameOf(parent)} is missing or was edited, so its stages come from marks: their order is ` +
        "a guess, and cleanups and unmarked members are not shown; --function PATH gives the exact ones",
    );
  }
  const remaining: StageView = { name: REMAINING.name, cleanup: false, members: [], complete: true };
  const stages = [...declared.filter((stage) => stage.name !== REMAINING.name), remaining].map((stage): StageView => {
    const own = children
      .filter((child) => stageOf(child) === stage.name)
      .map((object): StageMember => ({ object, role: hasOtherParents(object, marker) ? "shared" : "deleted" }));
    const members = new Map([...stage.members, ...own].map((member) => [member.object.metadata.uid, member]));
    return {
      ...stage,
      // As for the engine, one that stays only because this teardown needs it is absent.
      members: [...members.values()].filter(
        ({ object }) => !(isDeleting(object) && object.metadata.finalizers?.join() === markKey(marker)),
      ),
      complete: stage.complete && !unreadStages.has(stage.name) && (complete || stage.name !== REMAINING.name),
    };
  });

  const path = fn?.conditions?.path?.(kindOf(parent).version) ?? ["conditions"];
  const conditions = [
    ...annotatedConditions(parent, name),
    ...(fn?.derived ? [] : asConditions(valueAt(parent.status, path))),
  ];
  const pause = conditions.find(({ type, status }) => type === "Paused" && status === "True");
  return {
    parent,
    marker,
    finalizer: finalizer && hasFinalizer(parent, finalizer) ? finalizer : undefined,
    stages: stages.filter((stage) => stage.name !== REMAINING.name || stage.members.length > 0 || !stage.complete),
    ordered: Boolean(code || inventory),
    needed: tied.filter((object) => markOf(object.metadata, marker)?.needed || hasFinalizer(object, markKey(marker))),
    progress,
    conditions,
    paused: code ? code.paused : pause && (pause.message || "its Paused condition is true"),
    orphaned:
      hasFinalizer(parent, "orphan") ||
      Boolean(progress.orphaned) ||
      children.some((each) => wasOrphaned(each, marker)),
  };
}

/** The live objects that carry the parent's uid. The inventory only says where to look. */
function findTied(
  { facts }: Walk,
  marker: Marker,
  inventory: Inventory | undefined,
): { tied: KubeObject[]; unreadStages: Set<string | undefined>; complete: boolean } {
  const unreadStages = new Set<string | undefined>();
  let complete = true;
  let found: KubeObject[];
  if (inventory) {
    found = [...inventory.children, ...inventory.guarded].flatMap((entry) => {
      const object = facts.get(entry);
      if (object === UNKNOWN) unreadStages.add(entry.stage);
      return known(object) ?? [];
    });
  } else {
    const everywhere = facts.survey(undefined, markKey(marker));
    // Rights in the parent's namespace alone still show most of them.
    const nearby = marker.parent.namespace ? facts.survey(marker.parent.namespace).objects : [];
    found = [...everywhere.objects, ...nearby];
    complete = everywhere.complete;
  }
  const tied = found.filter((object) => markOf(object.metadata, marker) || isChildOf(object, marker));
  return { tied: [...new Map(tied.map((object) => [object.metadata.uid, object])).values()], unreadStages, complete };
}

function recordedStage({ facts }: Walk, parent: KubeObject, marker: Marker, record: Inventory["stages"][0]): StageView {
  const namespace = isKind(parent, "Namespace") ? parent.metadata.name : parent.metadata.namespace;
  let complete = true;
  const members = (record.members ?? []).flatMap(({ name, selector = {}, narrowed, awaited, ...kind }) => {
    const apiVersion = facts.resource(kind)?.apiVersion ?? `${kind.group}/v1`;
    const found = name ? facts.get({ apiVersion, kind: kind.kind, namespace, name }) : facts.list(kind, namespace);
    if (found === UNKNOWN) complete = false;
    return [known(found) ?? []]
      .flat()
      .filter(({ metadata }) => metadata.uid !== parent.metadata.uid && matchesSelector(selector, metadata.labels))
      .filter((object) => !isWitness(refTo(object), marker))
      .map((object): StageMember => {
        const marked = markOf(object.metadata, marker) && object.metadata.labels?.[markKey(marker)] === record.name;
        return { object, role: narrowed && !marked ? "maybe" : awaited ? "awaited" : "deleted" };
      });
  });
  return { name: record.name, cleanup: Boolean(record.cleanup), members, complete };
}

/** The stage that is being waited for comes first, and one with held members cannot be the first. */
function guessedStages(tied: KubeObject[], marker: Marker, { waiting }: Progress): StageView[] {
  const labelOf = (object: KubeObject): string => object.metadata.labels?.[markKey(marker)] ?? "";
  const unheld = tied.filter(({ metadata }) => !markOf(metadata, marker)?.held);
  const names = [waiting?.stage ?? "", ...unheld.map(labelOf).sort(), ...tied.map(labelOf).sort()];
  return [...new Set(names)].filter(Boolean).map((name) => ({
    name,
    cleanup: false,
    members: tied
      .filter((object) => labelOf(object) === name && !isChildOf(object, marker))
      .map((object) => ({ object, role: "deleted" })),
    complete: true,
  }));
}

/** The first stage that is not over, if there is one. */
export function currentStage({ stages, progress }: Teardown): StageView | undefined {
  const recorded = stages.findIndex(({ name }) => name === progress.waiting?.stage);
  return stages.find((stage, index) => {
    if (stage.cleanup) return !progress.done?.includes(stage.name);
    if (stage.members.some(({ role }) => role !== "maybe")) return true;
    // Where the members are in doubt, unmoor's own record says whether it got past them.
    return (stage.members.length > 0 || !stage.complete) && index >= recorded;
  });
}
