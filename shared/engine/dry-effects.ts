// The effects of a dry run. They change nothing, and give the answers that the API server would.
import type { ClusterReader } from "../kube/client.ts";
import { describeRef, refTo } from "../kube/objects.ts";
import type { Effects } from "./effects.ts";
import { predict } from "./predict.ts";
import { ConflictError } from "./problem.ts";

export function dryEffects(reader: ClusterReader): Effects {
  const deleted = new Set<string>();
  return {
    real: false,
    async write(write) {
      if (write.verb === "delete") deleted.add(write.object.metadata.uid);
      const existing = write.verb === "create" && (await reader.get(refTo(write.manifest), { metadataOnly: true }));
      if (existing && !deleted.has(existing.metadata.uid)) {
        throw new ConflictError(`${describeRef(refTo(existing))} already exists`);
      }
      return predict(write);
    },
    recordEvent: async () => {},
    wouldCreate: async () => true,
    call: async () => undefined,
    isAllowed: async () => undefined,
  };
}
