// What the API server makes of a write.
import { type JsonObject, mergePatch } from "../json.ts";
import type { Propagation } from "../kube/client.ts";
import {
  describeRef,
  isBuiltInGroup,
  isDeleting,
  type KubeObject,
  kindOf,
  type Manifest,
  refTo,
} from "../kube/objects.ts";
import { type Delete, type FinalizerChange, timestamp, type Write } from "./steps.ts";

export type Finalizers = Pick<FinalizerChange, "add" | "remove">;

/** The object as it would most likely be afterwards, or undefined if it would be gone. */
export function predict(write: Write): KubeObject | undefined {
  if (write.verb === "create") {
    const uid = `planned ${describeRef(refTo(write.manifest))}`;
    return withMetadata(write.manifest, { uid, resourceVersion: "1" });
  }
  if (write.verb === "delete") {
    const { finalizers = [] } = write.object.metadata;
    const all = finalizers.concat(
      { Background: [], Foreground: "foregroundDeletion", Orphan: "orphan" }[propagationOf(write)],
    );
    const metadata = { finalizers: all, deletionTimestamp: timestamp(new Date()) };
    return all.length > 0 ? withMetadata(write.object, metadata) : undefined;
  }
  const after =
    write.verb === "finalizers"
      ? withFinalizers(write.object, write)
      : (mergePatch(write.object, write.verb === "update" ? write.manifest : write.patch) as KubeObject);
  return isFinalized(after) ? undefined : after;
}

/** Foreground deletion is a round trip through the garbage collector, so kinds that own nothing are spared it. */
export function propagationOf({ object, propagation }: Delete): Propagation {
  const { group, kind } = kindOf(object);
  const mayOwn = !isBuiltInGroup(group) || group === "apps" || group === "batch" || kind === "ReplicationController";
  return propagation ?? (mayOwn ? "Foreground" : "Background");
}

export function withFinalizers(object: KubeObject, { add, remove }: Finalizers): KubeObject {
  const all = new Set([...(object.metadata.finalizers ?? []), ...add]);
  return withMetadata(object, { finalizers: [...all].filter((name) => !remove.includes(name)) });
}

export function isFinalized(object: KubeObject): boolean {
  return isDeleting(object) && !object.metadata.finalizers?.length;
}

export function withMetadata(object: Manifest | KubeObject, metadata: JsonObject): KubeObject {
  return { ...object, metadata: { ...object.metadata, ...metadata } } as KubeObject;
}
