import type { KubeObject } from "unmoor";
import type { Collector } from "./schema.ts";

const LIMIT = 63;

export type Labels = Record<string, string>;

/** Names and selectors depend on nothing but this, so that they can be known whatever the spec says. */
export interface Identity {
  metadata: { name: string; namespace?: string };
}

/** Joins the parts within the limit. The excess comes off the first part, then the next, so that suffixes survive. */
function shortened(parts: string[], join: (...parts: string[]) => string): string {
  let excess = Math.max(join(...parts).length - LIMIT, 0);
  const kept = parts.map((part) => {
    const cut = Math.min(excess, part.length);
    excess -= cut;
    return part.slice(0, part.length - cut);
  });
  return join(...kept).replace(/^[^A-Za-z0-9]+|[^A-Za-z0-9]+$/g, "");
}

function dnsName(parts: string[], join: (...parts: string[]) => string): string {
  return shortened(parts, join)
    .toLowerCase()
    .replace(/[^a-z0-9]/g, "-");
}

/** Upstream's names, not `childName`'s: a takeover has to find the objects that exist. */
export function namesOf({ metadata: { name, namespace = "" } }: Identity) {
  const suffixed = (base: string, suffix: string): string => dnsName([base], (cut) => `${cut}-${suffix}`);
  const clusterWide = (suffix: string): string => dnsName([name, namespace], (a, b) => `${a}-${b}-${suffix}`);
  const collector = suffixed(name, "collector");
  return {
    collector,
    headless: suffixed(collector, "headless"),
    monitoring: suffixed(collector, "monitoring"),
    extension: suffixed(collector, "extension"),
    networkPolicy: suffixed(name, "collector-networkpolicy"),
    ingress: suffixed(name, "ingress"),
    clusterRole: clusterWide("cluster-role"),
    clusterRoleBinding: clusterWide("collector"),
    configMap: (hash: string): string => suffixed(name, `collector-${hash.slice(0, 8)}`),
  };
}

export function extraVolumeName(configMap: string): string {
  return dnsName([configMap], (cut) => `configmap-${cut}`);
}

/** A workload's selector is immutable, so `managed-by` keeps upstream's value. */
export function selectorOf({ metadata: { name, namespace = "" } }: Identity): Labels {
  return {
    "app.kubernetes.io/managed-by": "opentelemetry-operator",
    "app.kubernetes.io/instance": shortened([namespace, name], (a, b) => `${a}.${b}`),
    "app.kubernetes.io/part-of": "opentelemetry",
    "app.kubernetes.io/component": "opentelemetry-collector",
  };
}

export function versionOf(image = ""): string {
  const parts = image.split(":");
  const pinned = parts.find((part) => part.endsWith("@sha256"))?.replace(/@sha256$/, "") ?? "";
  const version = parts.length === 2 ? parts[1]?.slice(0, LIMIT) : parts.length === 3 ? pinned : undefined;
  // A registry's port in an image without a tag would give a label that the API server refuses.
  return version !== undefined && /^([a-z0-9]([\w.-]{0,61}[a-z0-9])?)?$/i.test(version) ? version : "latest";
}

export function labelsOf(collector: Collector, name: string): Labels {
  return {
    "app.kubernetes.io/name": name,
    ...collector.metadata.labels,
    ...selectorOf(collector),
    "app.kubernetes.io/version": versionOf(collector.spec.image),
  };
}

/** A child's metadata. Its `name` label is its own name unless `labelledAs` says otherwise. */
export function metadataOf(collector: Collector, name: string, labelledAs = name) {
  return { name, labels: labelsOf(collector, labelledAs), annotations: { ...collector.metadata.annotations } };
}

/** It has the collector's selector labels, and neither an owner nor another parent's mark says that it is taken. */
export function isUnclaimed(collector: Identity, { metadata: { labels = {}, ownerReferences } }: KubeObject): boolean {
  return (
    Object.entries(selectorOf(collector)).every(([key, value]) => labels[key] === value) &&
    !ownerReferences?.length &&
    !Object.keys(labels).some((key) => key.startsWith("unmoor.dev/"))
  );
}
