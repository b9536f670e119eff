import type { Child } from "../definition/outcome.ts";
import { digest, type JsonObject } from "../json.ts";
import { controllerOf, describeRef, isDeleting, type KubeObject, type Manifest, refTo } from "../kube/objects.ts";
import {
  appliedBy,
  canOwn,
  HOLD_LABEL,
  isChildOf,
  isInherited,
  isNamesake,
  type Mark,
  type Marker,
  managerOf,
  markKey,
  markOf,
  marksOn,
  markText,
  nameDigest,
  ownerReferenceTo,
} from "../stored/index.ts";
import { driftedFields, isPostAtRisk, takeOverFields } from "./managed-fields.ts";
import { type Difference, differences, meaningOf } from "./meaning.ts";
import { type Problem, Reason } from "./problem.ts";
import { timestamp, type Write } from "./writes.ts";

/** A child whose manifest is complete and in its wire form. */
export interface WantedChild extends Child {
  stage?: string;
  /** The hold label's value, if it is held. */
  hold?: string;
}

/** Digests of what the function was given: all of it, and all but its own children and status. */
export interface Fingerprints {
  all: string;
  foreign: string;
}

interface Circumstances {
  marker: Marker;
  now: Date;
  inputs: Fingerprints;
}

/** The next step for one child. After a write that is not an apply, it is planned again. */
export interface ChildPlan {
  write?: Write;
  problem?: Problem;
}

/** This many rewrites in a row with no input changed mean that the function's output does not settle. */
const CHURN_LIMIT = 3;
const CHURN_GAP_MS = 10_000;
const CHURN_PAUSE_MS = 300_000;

export function planChild(wanted: WantedChild, live: KubeObject | undefined, at: Circumstances): ChildPlan {
  const { marker } = at;
  const manager = managerOf(marker);
  const mark = markFor(wanted, marker);
  if (!live) {
    return { write: { verb: "create", manifest: marked(wanted, mark), manager, post: mayPost(wanted), why: "child" } };
  }

  const name = describeRef(refTo(live));
  const ours = isChildOf(live, marker);
  if (!ours && !mayAdopt(wanted, live, marker)) return { problem: conflict(live, marker) };
  if (isDeleting(live)) {
    const finalizers = live.metadata.finalizers?.join(", ") || "none";
    const message = `${name} is being deleted (finalizers: ${finalizers}) and will be made again once it is gone`;
    return { problem: { reason: Reason.childTerminating, message } };
  }
  if (!ours) return { write: planAdoption(wanted, live, { ...mark, applied: undefined }) };

  const before = markOf(live.metadata, marker);
  const { churn } = before ?? {};
  if (churn && isBraked(churn, at)) {
    const message = `${name} is no longer rewritten: ${churn.field} keeps changing although no input does. Make the function give the same manifest each time`;
    return { problem: { reason: Reason.unstableChild, message } };
  }
  const changes = differences(wanted.manifest, live);
  const update = (next: Mark, fields: string[], why: string): ChildPlan => ({
    write: { verb: "update", object: live, manifest: marked(wanted, next), manager, fields, why },
  });
  const changed = changes.map(({ field }) => field);
  if (before?.applied === mark.applied && !isPostAtRisk(live, manager)) {
    const { apiVersion, kind, metadata } = wanted.manifest;
    const bare = { apiVersion, kind, metadata: { name: metadata.name, namespace: metadata.namespace } };
    const guarded = wanted.repair === false ? { ...wanted, manifest: bare } : wanted;
    const drifted = driftedFields(marked(guarded, { ...mark, churn }), live, manager);
    return drifted.length > 0 ? update({ ...mark, churn }, drifted, "changed by somebody else") : {};
  }
  const managedFields = takeOverFields(marked(wanted, mark), live, manager);
  if (managedFields) {
    const why = "take its fields over from an earlier manager";
    return { write: { verb: "patch", object: live, patch: { metadata: { managedFields } }, why } };
  }
  const next = { ...mark, churn: before?.applied ? nextChurn(churn, changes, at) : undefined };
  return update(next, changed, before?.applied ? "manifest changed" : "adopted");
}

/**
 * A POST costs the API server a third less than an apply. But it would make defaulted fields ours, which only a ConfigMap
 * is sure to lack. Another parent of a shared child would take its entry for an earlier operator's. And without data,
 * an orphan deletion would leave no entry by which a later parent knows the child.
 */
function mayPost({ manifest: { apiVersion, kind, data }, shared }: WantedChild): boolean {
  return apiVersion === "v1" && kind === "ConfigMap" && !shared && Object.keys(data ?? {}).length > 0;
}

function markFor(wanted: WantedChild, marker: Marker): Mark {
  const { manifest, shared, stage, hold, controller } = wanted;
  return {
    v: 1,
    ...marker,
    child: true,
    on: nameDigest(manifest.metadata),
    shared: shared || undefined,
    witness: (!shared && canOwn(marker.parent, refTo(manifest))) || undefined,
    held: hold ? true : undefined,
    applied: digest([marker.parent.uid, meaningOf(manifest), stage, hold, shared, controller]),
  };
}

function marked(wanted: WantedChild, mark: Mark): Manifest {
  const { manifest, stage = "", hold } = wanted;
  const key = markKey(mark);
  const metadata = {
    ownerReferences: ownersFor(wanted, mark),
    ...manifest.metadata,
    labels: { ...manifest.metadata.labels, [key]: stage, ...(hold && { [HOLD_LABEL]: hold }) },
    annotations: { ...manifest.metadata.annotations, [key]: markText(mark) },
  };
  return { ...manifest, metadata };
}

function ownersFor({ manifest, shared, controller = true }: Child, { parent }: Marker): JsonObject[] | undefined {
  if (!canOwn(parent, refTo(manifest))) return undefined;
  const spelt = controller ? {} : { controller: false, blockOwnerDeletion: false };
  return [{ ...ownerReferenceTo(parent, controller && !shared), ...spelt }];
}

function mayAdopt(wanted: WantedChild, live: KubeObject, marker: Marker): boolean {
  const sharers = marksOn(live.metadata).filter((mark) => mark.shared && mark.function === marker.function);
  const joins = wanted.shared && sharers.length > 0 && !controllerOf(live);
  return joins || isInherited(live, marker) || (wanted.adopt?.(structuredClone(live)) ?? false);
}

function conflict(live: KubeObject, marker: Marker): Problem {
  const owner = controllerOf(live) ?? marksOn(live.metadata).find((mark) => mark.child)?.parent;
  const whose = owner ? `belongs to ${describeRef(owner)}` : `was not made for this ${marker.parent.kind}`;
  const message = `${describeRef(refTo(live))} already exists and ${whose}, so it is left alone. Remove it or use another name`;
  return { reason: Reason.childConflict, message };
}

/** Passes an object to this parent in one write, so that it is never without an owner. */
function planAdoption(wanted: WantedChild, live: KubeObject, mark: Mark): Write {
  const { labels, annotations, ownerReferences = [] } = marked(wanted, mark).metadata as KubeObject["metadata"];
  const key = markKey(mark);
  const all = marksOn(live.metadata).filter((other) => markKey(other) !== key);
  const displaced = all.filter((other) => other.child && (other.stray || !(wanted.shared && other.shared)));
  const erased = Object.fromEntries(displaced.map((other) => [markKey(other), null]));
  const stillHeld = all.some((other) => other.held && !displaced.includes(other));
  const owners = (live.metadata.ownerReferences ?? [])
    .filter((owner) => !isNamesake(owner, mark) && !displaced.some(({ parent }) => parent.uid === owner.uid))
    .map((owner) => (owner.controller ? { ...owner, controller: false } : owner));
  // The previous parent's fields become ours, so that those which this parent does not want are removed.
  const manager = managerOf(mark);
  const previous = appliedBy(live, manager)
    ? undefined
    : displaced.map((other) => appliedBy(live, managerOf(other)))[0];
  const metadata = {
    labels: { ...erased, [key]: labels?.[key], [HOLD_LABEL]: wanted.hold ?? (stillHeld ? undefined : null) },
    annotations: { ...erased, [key]: annotations?.[key] },
    finalizers: live.metadata.finalizers?.filter((name) => !(name in erased)),
    ownerReferences: [...owners, ...ownerReferences],
    managedFields:
      previous && live.metadata.managedFields?.map((entry) => (entry === previous ? { ...entry, manager } : entry)),
  };
  return { verb: "patch", object: live, patch: JSON.parse(JSON.stringify({ metadata })), why: "adopt" };
}

type Churn = NonNullable<Mark["churn"]>;

function isBraked(churn: Churn, { inputs, now }: Circumstances): boolean {
  const sameInputs = churn.inputs === inputs.all || churn.inputs === inputs.foreign;
  return churn.count >= CHURN_LIMIT && sameInputs && now.getTime() - Date.parse(churn.at) < CHURN_PAUSE_MS;
}

/**
 * Values may follow the clock, the outside world or the child itself, so they count only in quick succession. A list
 * that merely changes its order has no such excuse. It cannot be sorted instead, since order can carry meaning.
 */
function nextChurn(last: Churn | undefined, changes: Difference[], { inputs, now }: Circumstances): Churn | undefined {
  if (!changes[0]) return undefined;
  const reordered = changes.every((change) => change.reordered);
  const basis = reordered ? inputs.foreign : inputs.all;
  const continues = last?.inputs === basis && (reordered || now.getTime() - Date.parse(last.at) < CHURN_GAP_MS);
  return { inputs: basis, count: continues ? last.count + 1 : 1, at: timestamp(now), field: changes[0].field };
}
