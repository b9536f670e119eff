import { controllerOf, describeRef, isDeleting, type KubeObject, refTo } from "../../shared/kube/objects.ts";
import { isWitness, marksOn } from "../../shared/stored/index.ts";
import { summarize } from "../../shared/text.ts";
import { isKind, known } from "./facts.ts";
import { definedKind } from "./finalizers.ts";
import { stageLabel } from "./holds.ts";
import { leftoversOf, volumeOf } from "./leftovers.ts";
import type { Leftover, TreeNode } from "./model.ts";
import { parentsFirst, unavailableApis } from "./namespace.ts";
import { nameOf, node, objectNode, shortName, textAt } from "./objects.ts";
import { PICKS } from "./stages.ts";
import { podsUsing } from "./storage.ts";
import { MARK_KEY, type StageView, type Teardown, teardownsOf } from "./teardowns.ts";
import type { Walk } from "./walk.ts";
import { checkWebhooks } from "./webhooks.ts";

interface Plan {
  walk: Walk;
  removed: Map<string, KubeObject>;
  /** These stay unless they turn out to be removed another way. */
  kept: Map<string, Leftover>;
}

/** They are on nearly every volume and claim, and let go by themselves. */
const ROUTINE = ["kubernetes.io/pvc-protection", "kubernetes.io/pv-protection", "batch.kubernetes.io/job-tracking"];

/** What a plain delete of a live object would remove, in order, and what it would leave. */
export function preview(walk: Walk, object: KubeObject): { tree: TreeNode; stays: Leftover[] } {
  const plan: Plan = { walk, removed: new Map(), kept: new Map() };
  const [tree = objectNode(object)] = remove(plan, object);
  if (isKind(object, "Namespace")) tree.children.unshift(...unavailableApis(walk, object));
  const controller = controllerOf(object);
  if (controller) walk.warnings.add(`${describeRef(controller)} controls it, and may make it again`);
  for (const each of plan.removed.values()) warnOfWaits(plan, each, each === object);
  const stays = [...plan.kept.values(), ...leftoversOf(walk, plan.removed)];
  return { tree, stays: stays.filter(({ object: { uid = "" } }) => !plan.removed.has(uid)) };
}

function remove(plan: Plan, object: KubeObject, how?: string): TreeNode[] {
  const { walk, removed } = plan;
  if (removed.has(object.metadata.uid)) return [];
  removed.set(object.metadata.uid, object);
  const teardowns = teardownsOf(walk, object).filter(({ finalizer }) => finalizer);
  const { finalizers = [] } = object.metadata;
  const foreign = finalizers.filter(
    (name) => !ROUTINE.includes(name) && !MARK_KEY.test(name) && !teardowns.some(({ finalizer }) => finalizer === name),
  );
  const webhooks = [
    ...checkWebhooks(walk, object, "DELETE").nodes,
    ...(finalizers.length > 0 ? checkWebhooks(walk, object, "UPDATE").nodes : []),
  ];
  // First, so that a survey of the whole cluster also serves for what lies in its namespaces.
  const dependents = walk.facts.dependents(object).objects;
  const staged = teardowns.map((teardown) => teardownNode(plan, teardown));
  const contained = contentOf(walk, object).flatMap((each) => remove(plan, each));
  const collected = dependents.flatMap((dependent) => collect(plan, dependent));
  const after =
    staged.length > 0 && collected.length > 0
      ? [node("note", "then the garbage collector", { children: collected })]
      : collected;
  const witness = marksOn(object.metadata).some((mark) => isWitness(refTo(object), mark));
  const detail = [
    how,
    witness && "unmoor's own, for telling an orphan deletion",
    foreign.length > 0 && `waits for finalizer ${foreign.join(", ")}`,
  ]
    .filter(Boolean)
    .join("; ");
  return [
    objectNode(object, {
      state: isDeleting(object) ? "deleting" : undefined,
      detail: detail || undefined,
      children: [...webhooks, ...staged, ...contained, ...after, ...reclaimed(plan, object)],
    }),
  ];
}

function contentOf(walk: Walk, object: KubeObject): KubeObject[] {
  const { facts } = walk;
  if (isKind(object, "Namespace")) return parentsFirst(walk, facts.survey(object.metadata.name).objects);
  if (!isKind(object, "CustomResourceDefinition.apiextensions.k8s.io")) return [];
  return known(facts.list(definedKind(facts.body(object)))) ?? [];
}

/** The garbage collector takes a dependent with the last of its owners. */
function collect(plan: Plan, dependent: KubeObject): TreeNode[] {
  const others = (dependent.metadata.ownerReferences ?? []).filter(
    (owner) => !plan.removed.has(owner.uid) && plan.walk.facts.owner(dependent, owner) !== undefined,
  );
  if (others.length === 0) return remove(plan, dependent);
  keep(plan, dependent, `also owned by ${summarize(others.map(describeRef), 3)}`);
  return [];
}

/** A volume is not looked into for dependents, which would take a survey of the whole cluster. */
function reclaimed(plan: Plan, claim: KubeObject): TreeNode[] {
  const volume = volumeOf(plan.walk.facts, claim);
  if (!volume || textAt(volume, "spec", "persistentVolumeReclaimPolicy") !== "Delete") return [];
  plan.removed.set(volume.metadata.uid, volume);
  return [objectNode(volume, { detail: "with its data, as its reclaim policy is Delete" })];
}

function teardownNode(plan: Plan, teardown: Teardown): TreeNode {
  const { marker, stages, needed, paused, parent } = teardown;
  if (stages.length > 1) plan.walk.holdsWork();
  if (paused) plan.walk.warnings.add(`${nameOf(parent)} is paused, so its teardown would wait: ${paused}`);
  for (const input of needed) keep(plan, input, `an input that the teardown of ${shortName(parent)} only reads`);
  const children = stages.map((stage) => stageNode(plan, stage));
  return node("teardown", marker.function, { object: marker.parent, children });
}

function stageNode(plan: Plan, { name, cleanup, members, complete }: StageView): TreeNode {
  const children = members.flatMap(({ object, role }) => {
    if (role === "shared") keep(plan, object, "other parents share it");
    if (role === "shared" || role === "maybe") return [];
    return remove(plan, object, role === "awaited" ? "only waited for; something else has to delete it" : undefined);
  });
  const candidates = members.filter(({ role }) => role === "maybe").map(({ object }) => objectNode(object));
  if (candidates.length > 0) children.push(node("note", PICKS, { children: candidates }));
  if (!complete) children.push(node("note", "unknown: some of its members could not be read"));
  const detail = cleanup ? "a cleanup outside the cluster" : children.length === 0 ? "empty" : undefined;
  return node("stage", name, { detail, children });
}

function keep({ kept }: Plan, object: KubeObject, reason: string): void {
  kept.set(object.metadata.uid, { object: refTo(object), reason });
}

/** What the deletion would wait for although it does not remove it. */
function warnOfWaits({ walk, removed }: Plan, object: KubeObject, isRoot: boolean): void {
  for (const mark of marksOn(object.metadata).filter(({ parent }) => !removed.has(parent.uid))) {
    const whose = `the teardown of ${describeRef(mark.parent)}`;
    if (mark.needed) walk.warnings.add(`${nameOf(object)} would stay, terminating, while ${whose} needs it`);
    if (!mark.held) continue;
    const effect = isRoot ? "deleting it directly skips that order" : "a cascade would wait for that";
    walk.warnings.add(`${nameOf(object)} is held until stage ${stageLabel(object, mark)} of ${whose}; ${effect}`);
  }
  if (!isKind(object, "PersistentVolumeClaim")) return;
  const users = (known(podsUsing(walk.facts, object)) ?? []).filter(({ metadata }) => !removed.has(metadata.uid));
  if (users.length > 0) {
    walk.warnings.add(`${nameOf(object)} would stay, terminating, while in use by ${summarize(users.map(nameOf), 3)}`);
  }
}
