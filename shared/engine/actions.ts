import type { Action } from "../definition/outcome.ts";
import { type JsonObject, mergePatch } from "../json.ts";
import { describeRef, isDeleting, type KubeObject, kindOf, refTo } from "../kube/objects.ts";
import type { Marker } from "../stored/index.ts";
import { canOwn, isNamesake, isOwnedBy, ownerReferenceTo } from "../stored/index.ts";
import { requireDeclared } from "./context.ts";
import { patchBetween } from "./meaning.ts";
import type { Pass } from "./pass.ts";
import type { Write } from "./writes.ts";

export async function applyActions(pass: Pass, actions: Action[] = []): Promise<void> {
  for (const action of actions) {
    const ofParent = action.object.metadata.uid === pass.marker.parent.uid;
    if (!ofParent) requireDeclared(pass, kindOf(action.object), ["manages", "owns"]);
    const harmless = action.action === "link" || (action.action === "edit" && action.subresource);
    if (isDeleting(pass.observed) && !harmless) throw new Error(`${action.action} is not allowed during deletion`);
    const write = planAction(action, ofParent ? pass.parent : pass.latest(action.object), pass.marker);
    if (write) await pass.write(write);
  }
}

/** `object` is the action's, with this pass's earlier writes. */
export function planAction(action: Action, object: KubeObject, marker: Marker): Write | undefined {
  if (action.action === "remove") {
    return isDeleting(object)
      ? undefined
      : { verb: "delete", object, why: "asked for", wakes: true, propagation: "Background" };
  }
  const wanted =
    action.action === "edit" ? JSON.parse(JSON.stringify(action.patch)) : linked(object, action.labels, marker);
  const patch = patchBetween(object, mergePatch(object, wanted)) as JsonObject | undefined;
  if (!patch) return undefined;
  if (action.action === "link") return { verb: "patch", object, patch, why: "link" };
  return { verb: action.subresource ?? "patch", object, patch, why: "edit", wakes: true };
}

function linked(object: KubeObject, labels: Record<string, string> | undefined, marker: Marker): JsonObject {
  if (!canOwn(marker.parent, refTo(object))) {
    throw new Error(`${describeRef(refTo(object))} is outside the parent's namespace, so it cannot be linked`);
  }
  if (isOwnedBy(object, marker)) return { metadata: { labels } };
  const owners = object.metadata.ownerReferences ?? [];
  // A reference to an earlier parent of this name, as a restored backup has it, is brought up to date.
  const former = owners.find((owner) => isNamesake(owner, marker));
  const reference = { ...former, ...ownerReferenceTo(marker.parent, false) };
  return { metadata: { labels, ownerReferences: [...owners.filter((owner) => owner !== former), reference] } };
}
