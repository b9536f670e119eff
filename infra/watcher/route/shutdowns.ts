// A workload that shuts down changes its status with every Pod that goes, and a Pod with every container. Most teardowns
// only wait for it to be gone, and would read all their objects again each time.
import { digest } from "../../../shared/json.ts";
import type { ObjectMeta } from "../../../shared/kube/objects.ts";

/** Follows the objects of one kind that are being deleted. */
export class Shutdowns {
  /** By uid, a digest of what no change of status touches. */
  readonly #digests = new Map<string, string>();

  /** Takes in a watch event, and says whether it has changed only the status. Without a generation there is no telling. */
  update(metadata: ObjectMeta, gone: boolean): boolean {
    const { uid, generation, deletionTimestamp, labels, annotations, finalizers, ownerReferences } = metadata;
    const before = this.#digests.get(uid);
    this.#digests.delete(uid);
    if (gone || !deletionTimestamp || generation === undefined) return false;
    const after = digest([generation, deletionTimestamp, labels, annotations, finalizers, ownerReferences]);
    this.#digests.set(uid, after);
    return after === before;
  }

  /** For when changes may have been missed. */
  clear(): void {
    this.#digests.clear();
  }
}
