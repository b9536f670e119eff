import type { JsonObject } from "../json.ts";
import { isDeleting, type KubeObject } from "../kube/objects.ts";
import { HOLD_LABEL, type Mark, type Marker, markKey, markOf, marksOn, markText } from "../stored/index.ts";
import { patchBetween } from "./meaning.ts";
import type { Write } from "./writes.ts";

/** How an object should be tied to one parent. Without `mark`, not at all. */
export interface Tie {
  mark?: Mark;
  stage?: string;
  /** The hold label's value, for a mark that holds. */
  plural?: string;
  /** Whether it has the parent's finalizer. */
  needed?: boolean;
  /** Also takes the parent out of its owner references. */
  disown?: boolean;
}

/** The patch that brings an object to `tie` and leaves every other parent's marks as they are. */
export function planTie(object: KubeObject, marker: Marker, tie: Tie, why: string): Write | undefined {
  const key = markKey(marker);
  const { labels = {}, annotations = {}, finalizers = [], ownerReferences = [] } = object.metadata;
  const heldByOthers = marksOn(object.metadata).some((mark) => mark.held && markKey(mark) !== key);
  const untouched = heldByOthers || (labels[key] === undefined && !tie.mark);
  const hold = tie.mark?.held ? (tie.plural ?? labels[HOLD_LABEL]) : untouched ? labels[HOLD_LABEL] : undefined;
  const others = finalizers.filter((name) => name !== key);
  // No finalizer can be added once deletion has begun.
  const keeps = tie.needed && (finalizers.includes(key) || !isDeleting(object));
  const after = {
    labels: { ...labels, [key]: tie.mark && (tie.stage ?? labels[key] ?? ""), [HOLD_LABEL]: hold },
    annotations: { ...annotations, [key]: tie.mark && markText(tie.mark) },
    finalizers: keeps ? [...new Set([...finalizers, key])] : others,
    ownerReferences: ownerReferences.filter(({ uid }) => !tie.disown || uid !== marker.parent.uid),
  };
  const metadata = patchBetween({ labels, annotations, finalizers, ownerReferences }, after) as JsonObject | undefined;
  return metadata && { verb: "patch", object, patch: { metadata }, why };
}

/** Takes off the hold and the finalizer. A child keeps its mark, by which a later parent of that name adopts it. */
export function planUnguard(object: KubeObject, marker: Marker, why: string, stray?: true): Write | undefined {
  const mark = markOf(object.metadata, marker);
  const kept = mark?.child && { ...mark, held: undefined, stray: stray ?? mark.stray };
  return planTie(object, marker, { mark: kept }, why);
}
