// All that a pass can do to the world. dry-effects.ts has a second implementation, which only predicts.
import { type JsonObject, mergePatch } from "../json.ts";
import type { JsonPatchOperation, KubeClient } from "../kube/client.ts";
import { ApiError, hasStatus, isUnavailable } from "../kube/errors.ts";
import { describeRef, isDeleting, type KubeObject, kindOf, type Manifest, refTo } from "../kube/objects.ts";
import { truncate } from "../text.ts";
import { inTurnTogether } from "../turns.ts";
import { type Finalizers, isFinalized, propagationOf, withFinalizers, withMetadata } from "./predict.ts";
import { ConflictError } from "./problem.ts";
import { invalidFields, isAllocated } from "./refusals.ts";
import type { Permission } from "./rights.ts";
import { type EventStep, type FinalizerChange, timestamp, type Write } from "./steps.ts";

export interface Effects {
  /** Whether writes reach the cluster, and so cause watch events. */
  readonly real: boolean;
  /** Gives the object as it is afterwards, or undefined if it is gone. Throws ConflictError if a precondition fails. */
  write(write: Write): Promise<KubeObject | undefined>;
  recordEvent(event: EventStep): Promise<unknown>;
  /** Whether the API server would create this object, once the one that has its name is gone. It stores nothing. */
  wouldCreate(manifest: Manifest): Promise<boolean>;
  /** Runs the function's own work outside the cluster. */
  call<T>(work: () => T | Promise<T>): Promise<T | undefined>;
  /** Whether unmoor has a permission in all namespaces. Asking stores nothing, but it is a POST, so a dry run cannot. */
  isAllowed(permission: Permission): Promise<boolean | undefined>;
}

const MAX_POSITION_ATTEMPTS = 30;

export function liveEffects(client: KubeClient): Effects {
  return {
    real: true,
    write: (write) => send(client, write).catch(rethrowConflict),
    recordEvent: (event) => client.create(eventManifest(event)),
    wouldCreate: (manifest) =>
      client.create(manifest, { dryRun: true }).then(
        () => true,
        (error: unknown) => isRefusedForNamesake(error, manifest),
      ),
    call: async (work) => work(),
    async isAllowed(resourceAttributes) {
      const review = {
        apiVersion: "authorization.k8s.io/v1",
        kind: "SelfSubjectAccessReview",
        spec: { resourceAttributes },
      };
      const { status } = await client.create<{ status?: { allowed?: boolean } }>(review);
      return Boolean(status?.allowed);
    },
  };
}

/** Sends one write with its preconditions. It gives the object as it is afterwards, or undefined if it is gone. */
export async function send(client: KubeClient, write: Write): Promise<KubeObject | undefined> {
  try {
    return await request(client, write);
  } catch (error) {
    if (!changesOnlyMetadata(write) || !invalidFields(error).some(([part]) => part !== "metadata")) throw error;
    // Without a conversion, an object may be invalid in every version but its own, and there not even take a label.
    const object = inOwnVersion(write.object);
    if (!object || !(await client.resource(kindOf(object)))) throw error;
    const after = await request(client, { ...write, object });
    return after && { ...write.object, metadata: after.metadata };
  }
}

function changesOnlyMetadata(write: Write): write is Exclude<Write, { verb: "create" }> {
  if (write.verb === "patch") return Object.keys(write.patch).every((part) => part === "metadata");
  return write.verb === "finalizers";
}

/** The object in another version, if all its writers have used that one. Only then can a write there prune nothing. */
function inOwnVersion(object: KubeObject): KubeObject | undefined {
  const [apiVersion, ...others] = new Set(object.metadata.managedFields?.map((entry) => entry.apiVersion));
  return apiVersion && apiVersion !== object.apiVersion && others.length === 0 ? { ...object, apiVersion } : undefined;
}

async function request(client: KubeClient, write: Write): Promise<KubeObject | undefined> {
  if (write.verb === "create") {
    // No existing object has version 1, so this apply creates or conflicts, and never takes an object over.
    return client.apply(withMetadata(write.manifest, { resourceVersion: "1" }), { fieldManager: write.manager });
  }
  const { uid } = write.object.metadata;
  const resourceVersion = write.anyVersion ? undefined : write.object.metadata.resourceVersion;
  const ref = refTo(write.object);
  switch (write.verb) {
    case "update":
      return client.apply(withMetadata(write.manifest, { uid, resourceVersion }), { fieldManager: write.manager });
    case "delete":
      return client.delete(ref, { resourceVersion, propagation: propagationOf(write) });
    case "finalizers": {
      // The API server retries a patch without a version until it wins, so many at once starve each other. Those that
      // wait become one patch. Comings and goings stay apart, since the watcher tells them from edits by their count.
      const sort = [client, write.add.length > 0, write.remove.length > 0];
      return inTurnTogether(uid, sort, write, (all) => changeFinalizers(client, write.object, all));
    }
    default: {
      const metadata = {
        ...(write.patch.metadata as JsonObject),
        ...(write.anyVersion ? { uid } : { resourceVersion }),
      };
      const subresource = write.verb === "status" ? "status" : undefined;
      const after = await client.patch(ref, { ...write.patch, metadata }, { subresource });
      // When the last finalizer goes, the answer may be the object from before the patch.
      return isFinalized(mergePatch(write.object, write.patch) as KubeObject) && !isGraceful(after) ? undefined : after;
    }
  }
}

/** A JSON patch can remove an item only by its position, which another parent's removal may have moved. */
async function changeFinalizers(
  client: KubeClient,
  planned: KubeObject,
  changes: FinalizerChange[],
): Promise<KubeObject | undefined> {
  const ref = refTo(planned);
  const change = { add: changes.flatMap(({ add }) => add), remove: changes.flatMap(({ remove }) => remove) };
  const changed = (): Error => new ApiError(409, describeRef(ref), "it has changed");
  const readAgain = async (): Promise<KubeObject> => {
    const live = await client.get(ref, { metadataOnly: true });
    if (!live || live.metadata.uid !== ref.uid || (change.add.length > 0 && isDeleting(live))) throw changed();
    return live;
  };
  // Each of several changes was planned from a version of its own, which may lack the finalizers of the others.
  let object = changes.length > 1 ? await readAgain() : planned;
  for (let attempt = 1; attempt <= MAX_POSITION_ATTEMPTS; attempt++) {
    try {
      const after = await client.jsonPatch(ref, finalizerOperations(object, change));
      return isFinalized(withFinalizers(after, change)) && !isGraceful(after) ? undefined : after;
    } catch (error) {
      if (!hasStatus(error, 422)) throw error;
      const live = await readAgain();
      if (live.metadata.resourceVersion === object.metadata.resourceVersion) throw error;
      object = live;
    }
  }
  throw changed();
}

function finalizerOperations({ metadata }: KubeObject, { add, remove }: Finalizers): JsonPatchOperation[] {
  const { uid, resourceVersion, finalizers } = metadata;
  const test = (field: string, value: unknown): JsonPatchOperation => ({
    op: "test",
    path: `/metadata/${field}`,
    value,
  });
  // Making the list would overwrite one that somebody else has just made.
  if (!finalizers)
    return [test("resourceVersion", resourceVersion), { op: "add", path: "/metadata/finalizers", value: add }];
  const removals = finalizers.flatMap((name, at): JsonPatchOperation[][] =>
    remove.includes(name)
      ? [[test(`finalizers/${at}`, name), { op: "remove", path: `/metadata/finalizers/${at}` }]]
      : [],
  );
  const additions = [...new Set(add)].filter((name) => !finalizers.includes(name));
  return [
    test("uid", uid),
    ...removals.reverse().flat(),
    ...additions.map((value): JsonPatchOperation => ({ op: "add", path: "/metadata/finalizers/-", value })),
  ];
}

/** The name, a port, an address or a share of a quota is still taken, as it must be until the old object has gone. */
function isRefusedForNamesake(error: unknown, { kind }: Manifest): boolean {
  if (!(error instanceof ApiError) || isUnavailable(error)) throw error;
  // The new claim may count against another class's quota, and the old one's data would be lost for nothing.
  const overQuota = kind !== "PersistentVolumeClaim" && /exceeded quota/.test(error.said);
  return error.status === 409 || overQuota || isAllocated(error);
}

/** A missing namespace is the one 404 that reading again would not explain. */
function rethrowConflict(error: unknown): never {
  if (hasStatus(error, 409) || (hasStatus(error, 404) && error.details.kind !== "namespaces")) {
    throw new ConflictError(error.message);
  }
  throw error;
}

/** Pods in their grace period and namespaces with content outlive their last finalizer. */
function isGraceful({ metadata, spec }: KubeObject): boolean {
  const grace = (metadata as { deletionGracePeriodSeconds?: number }).deletionGracePeriodSeconds;
  return Boolean(grace || (spec as { finalizers?: string[] } | undefined)?.finalizers?.length);
}

function eventManifest({ from, about, warning, reason, message }: EventStep): Parameters<KubeClient["create"]>[0] {
  const time = timestamp(new Date());
  const event = {
    apiVersion: "v1",
    kind: "Event",
    metadata: { generateName: `${from}-`, namespace: about.namespace ?? "default" },
    involvedObject: about,
    type: warning ? "Warning" : "Normal",
    reason,
    message: truncate(message, 1000),
    source: { component: `unmoor/${from}` },
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  };
  return event;
}
