import { echoOf, type WriteRecord } from "../events/protocol.ts";
import { digest, type JsonObject, mergePatch } from "../json.ts";
import type { KubeClient } from "../kube/client.ts";
import { describeRef, isDeleting, type KubeObject, kindOf, type Manifest, refTo } from "../kube/objects.ts";
import { patchedFields } from "./meaning.ts";
import type { Secrets } from "./secrets.ts";

/** One planned request. Each holds on to the object that it was planned from, and fails if that has changed. */
export type Write = { why: string } & (
  | { verb: "create"; manifest: Manifest; manager: string; post: boolean }
  | { verb: "update"; object: KubeObject; manifest: Manifest; manager: string; fields: string[] }
  /** `wakes` leaves its watch event to be answered, for a change that the function has to see. */
  | { verb: "patch" | "status"; object: KubeObject; patch: JsonObject; wakes?: boolean }
  | { verb: "delete"; object: KubeObject; propagation?: "Background" | "Foreground"; wakes?: boolean }
);

const WORKLOADS = new Set(["apps", "batch"]);

/** Foreground deletion is a round trip through the garbage collector, so kinds that own nothing are spared it. */
function propagationFor(write: Write & { verb: "delete" }): "Background" | "Foreground" {
  const { group, kind } = kindOf(write.object);
  const custom = group.includes(".") && !group.endsWith(".k8s.io");
  const mayOwn = custom || WORKLOADS.has(group) || kind === "ReplicationController";
  return write.propagation ?? (mayOwn ? "Foreground" : "Background");
}

/** Gives the object as it is afterwards, or undefined if it is gone. */
export async function send(client: KubeClient, write: Write): Promise<KubeObject | undefined> {
  if (write.verb === "create") {
    if (write.post) return client.create(write.manifest, { fieldManager: write.manager, strict: true });
    // No existing object has version 1, so this creates or conflicts and never takes over.
    return client.apply(withMetadata(write.manifest, { resourceVersion: "1" }), { fieldManager: write.manager });
  }
  const { uid, resourceVersion } = write.object.metadata;
  const ref = refTo(write.object);
  switch (write.verb) {
    case "update":
      return client.apply(withMetadata(write.manifest, { uid, resourceVersion }), { fieldManager: write.manager });
    case "delete":
      return client.delete(ref, { resourceVersion, propagation: propagationFor(write) });
    default: {
      const finalizes = isDeleting(write.object) && isFinalized(mergePatch(write.object, write.patch) as KubeObject);
      // The object ends with this write, so the server is spared working out who manages which field of it.
      const managedFields = finalizes && !isGraceful(write.object) ? [{}] : undefined;
      const metadata = { managedFields, ...(write.patch.metadata as JsonObject), resourceVersion };
      const subresource = write.verb === "status" ? "status" : undefined;
      const after = await client.patch(ref, { ...write.patch, metadata }, { subresource });
      // When the last finalizer goes, the answer may be the object from before the patch.
      return finalizes && !isGraceful(after) ? undefined : after;
    }
  }
}

/** What `send` would most likely give. */
export function predict(write: Write, now: Date): KubeObject | undefined {
  if (write.verb === "create") return withMetadata(write.manifest, { uid: "planned", resourceVersion: "1" });
  if (write.verb === "delete") {
    const { finalizers = [] } = write.object.metadata;
    const all = propagationFor(write) === "Foreground" ? [...finalizers, "foregroundDeletion"] : finalizers;
    const metadata = { finalizers: all, deletionTimestamp: timestamp(now) };
    return all.length > 0 ? withMetadata(write.object, metadata) : undefined;
  }
  const after = mergePatch(write.object, write.verb === "update" ? write.manifest : write.patch) as KubeObject;
  return isFinalized(after) ? undefined : after;
}

/** For replies and logs: names fields, never values. */
export function recordOf(write: Write, after: KubeObject | undefined, secrets?: Secrets): WriteRecord {
  const subject = write.verb === "create" ? write.manifest : write.object;
  const ref = refTo(subject);
  const [target, uid] = [describeRef(ref), after?.metadata.uid ?? ref.uid ?? ""];
  const echo = "wakes" in write && write.wakes ? undefined : echoOf(uid, after?.metadata.resourceVersion ?? "gone");
  if (write.verb === "create" || write.verb === "delete") return { verb: write.verb, target, why: write.why, echo };
  const fields = write.verb === "update" ? write.fields : patchedFields(write.patch);
  const content = write.verb === "update" ? write.manifest : write.patch;
  const sum = secrets?.privateDigest(subject.kind, content) ?? digest(content, 4);
  return { verb: write.verb, target, why: write.why, fields, digest: sum, echo };
}

/** Whole seconds, as the API server keeps them. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}

function isFinalized(object: KubeObject): boolean {
  return isDeleting(object) && !object.metadata.finalizers?.length;
}

/** Pods in their grace period and namespaces with content outlive their last finalizer. */
function isGraceful({ metadata, spec }: KubeObject): boolean {
  const grace = (metadata as { deletionGracePeriodSeconds?: number }).deletionGracePeriodSeconds;
  return Boolean(grace || (spec as { finalizers?: string[] } | undefined)?.finalizers?.length);
}

function withMetadata(object: Manifest | KubeObject, metadata: JsonObject): KubeObject {
  return { ...object, metadata: { ...object.metadata, ...metadata } } as KubeObject;
}
