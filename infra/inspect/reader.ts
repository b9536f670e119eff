import type { ClusterReader } from "../../shared/kube/client.ts";
import { KindNotServedError } from "../../shared/kube/errors.ts";
import { type KindRef, kindKey, kindOf, objectKey } from "../../shared/kube/objects.ts";
import { formatSelector } from "../../shared/kube/selector.ts";
import { entryIn } from "./objects.ts";

export function isSecret(kind: KindRef): boolean {
  return kindKey(kind) === "Secret";
}

/** The cluster as a function's code gets to see it: each thing is read once, and never the body of a Secret. */
export function readingOnce(cluster: ClusterReader): ClusterReader {
  const reads = new Map<string, unknown>();
  return {
    resource: (kind) => cluster.resource(kind),
    kindsIn: (group) => cluster.kindsIn(group),
    version: () => cluster.version(),
    ready: () => cluster.ready(),
    get(ref, options = {}) {
      const metadataOnly = options.metadataOnly || isSecret(kindOf(ref));
      return entryIn(reads, `get ${objectKey(ref)} ${metadataOnly}`, () => cluster.get(ref, { metadataOnly }));
    },
    list(kind, { namespace, selector, metadataOnly: asked } = {}) {
      const metadataOnly = asked || isSecret(kind);
      const key = `list ${kindKey(kind)} ${namespace} ${formatSelector(selector ?? {})} ${metadataOnly}`;
      return entryIn(reads, key, () => cluster.list(kind, { namespace, selector, metadataOnly }));
    },
  };
}

export function unlessServed<T>(nothing: T): (error: unknown) => T {
  return (error) => {
    if (!(error instanceof KindNotServedError)) throw error;
    return nothing;
  };
}
