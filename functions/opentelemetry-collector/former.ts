import type { KubeObject, Manifest } from "unmoor";
import type { Labels } from "./names.ts";
import { at, mappingAt } from "./values.ts";

/** The fields that unmoor has set on an object. Undefined while it is still as another operator left it. */
export function appliedFields(live: KubeObject | undefined): unknown {
  const ours = (live?.metadata.managedFields ?? []).filter(({ manager }) => manager?.startsWith("unmoor-"));
  // Until its first change, a ConfigMap has only the entry of the POST that made it.
  return (ours.find(({ operation }) => operation === "Apply") ?? ours[0])?.fieldsV1;
}

/**
 * The labels and annotations that were set earlier, on an object or on the template at `path`. Upstream never takes
 * one off, whereas an apply drops what it does not repeat. Other people's keys stay without being repeated.
 */
export function formerMetadata(live: KubeObject | undefined, ...path: string[]): Record<MapName, Labels> {
  const read = (map: MapName): Labels => {
    const keys = [...path, "metadata", map];
    const owned = at(appliedFields(live), ...keys.map((key) => `f:${key}`));
    const entries = Object.entries(mappingAt(live, ...keys)).filter(([key]) => at(owned, `f:${key}`));
    return Object.fromEntries(entries.map(([key, value]) => [key, String(value)]));
  };
  return { labels: read("labels"), annotations: read("annotations") };
}

type MapName = "labels" | "annotations";

export function withFormerMetadata(manifest: Manifest, live: KubeObject | undefined): Manifest {
  const former = formerMetadata(live);
  const { metadata } = manifest;
  const labels = { ...former.labels, ...metadata.labels };
  const annotations = { ...former.annotations, ...metadata.annotations };
  return { ...manifest, metadata: { ...metadata, labels, annotations } };
}
