// Writes an object for `install`, unless it is somebody else's or is already as it should be.
import { digest, isRecord, valueAt } from "../../shared/json.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus } from "../../shared/kube/errors.ts";
import { isDeleting, type KubeObject, type Manifest, refTo } from "../../shared/kube/objects.ts";
import type { InstallOptions, InstallResult } from "./install.ts";

/** Marks what `install` made. The value is the function's name, or `unmoor` for what all of them share. */
export const INSTALLED_LABEL = "unmoor.dev/installed-for";
const DIGEST_ANNOTATION = "unmoor.dev/installed-digest";
export const FIELD_MANAGER = "unmoor-install";
export const NOT_OURS = "unmoor did not install it";
const MAX_ATTEMPTS = 5;

/** Creates or updates one object. Each write has a precondition, so that one made meanwhile is looked at afresh. */
export async function put(
  client: KubeClient,
  manifest: Manifest,
  installedFor: string,
  { dryRun }: InstallOptions,
): Promise<{ result: InstallResult; live: KubeObject }> {
  const object = refTo(manifest);
  const stamp = digest(manifest);
  const marks = { labels: { [INSTALLED_LABEL]: installedFor }, annotations: { [DIGEST_ANNOTATION]: stamp } };
  for (let attempt = 1; ; attempt++) {
    const live = await client.get(object);
    if (live && isDeleting(live)) {
      throw new Error(`${object.kind} ${object.name} is being deleted; install again when it has gone`);
    }
    const reason = live && whyNotOurs(live, installedFor);
    if (live && reason) return { result: { object, outcome: "kept", reason }, live };
    if (live?.metadata.annotations?.[DIGEST_ANNOTATION] === stamp && contains(live, { ...manifest, metadata: {} })) {
      return { result: { object, outcome: "unchanged" }, live };
    }
    // No stored object has version 1, so applying with it can only create.
    const { uid, resourceVersion = "1" } = live?.metadata ?? {};
    const metadata = { ...manifest.metadata, ...marks, uid, resourceVersion };
    try {
      const applied = await client.apply({ ...manifest, metadata }, { fieldManager: FIELD_MANAGER, dryRun });
      return { result: { object, outcome: live ? "updated" : "created" }, live: applied };
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

export function whyNotOurs({ metadata }: KubeObject, installedFor: string): string | undefined {
  const label = metadata.labels?.[INSTALLED_LABEL];
  if (label === undefined) return NOT_OURS;
  if (label !== installedFor) return `it was installed for ${label}`;
  // Applying another project's CRD over ours leaves our label on it.
  const other = metadata.managedFields?.find(
    ({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && valueAt(fieldsV1, ["f:spec", "f:versions"]),
  );
  return other && `${other.manager} has replaced its schema`;
}

/** Whether `live` is `wanted` plus defaults. The server leaves out what is false or empty. */
function contains(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === wanted.length && wanted.every((item, index) => contains(items[index], item));
  }
  if (!isRecord(wanted)) return live === wanted || (live === undefined && !wanted);
  return Object.entries(wanted).every(([key, value]) => contains(valueAt(live, [key]), value));
}
