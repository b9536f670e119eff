import type { KubeClient, WriteOptions } from "../shared/kube/client.ts";
import { ignoreStatus } from "../shared/kube/errors.ts";
import type { ObjectRef } from "../shared/kube/objects.ts";

/**
 * Edits an object's finalizers as another controller would, and returns false if there is no such object.
 * The patch carries the resource version, so that nobody else's finalizer is lost or brought back.
 */
export async function editFinalizers(
  client: KubeClient,
  ref: ObjectRef,
  edit: (finalizers: string[]) => string[],
  options: WriteOptions,
): Promise<boolean> {
  for (;;) {
    const object = await client.get(ref, { metadataOnly: true });
    if (!object) return false;
    const { resourceVersion, finalizers = [] } = object.metadata;
    const metadata = { resourceVersion, finalizers: edit(finalizers) };
    if (await client.patch(ref, { metadata }, options).catch(ignoreStatus(404, 409))) return true;
  }
}
