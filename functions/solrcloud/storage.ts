import type { Labels, StatefulSet } from "./cloud.ts";
import type { SolrCloud } from "./schema.ts";
import { field, filled } from "./values.ts";

export const SIZE_ANNOTATION = "solr.apache.org/storageMinimumSize";

export interface ClaimTemplate {
  metadata: { name?: string; labels?: Labels; annotations?: Labels };
  spec?: object;
}

/** Where Solr's data is. */
export interface Storage {
  /** The data volume's name. */
  name: string;
  claims: ClaimTemplate[];
  /** The Pod's own volume, when data goes with the Pod. */
  volume?: object;
  /** The size that the claims are known to have. */
  size?: string;
}

function sizeOf(claim: ClaimTemplate | undefined): string | undefined {
  return field(claim, "spec.resources.requests.storage")?.toString();
}

export function wantedStorage({ metadata, spec: { dataStorage } }: SolrCloud): Storage {
  if (!dataStorage?.persistent) {
    const { hostPath, emptyDir = {} } = dataStorage?.ephemeral ?? {};
    return { name: "data", claims: [], volume: { name: "data", ...(hostPath ? { hostPath } : { emptyDir }) } };
  }
  const { metadata: given = {}, spec = {} } = dataStorage.persistent.pvcTemplate ?? {};
  const name = given.name || "data";
  const labels = {
    ...given.labels,
    "solr.apache.org/technology": "solr-cloud",
    "solr.apache.org/storage": "data",
    "solr.apache.org/instance": metadata.name,
  };
  const accessModes = filled(spec.accessModes as string[] | undefined) ?? ["ReadWriteOnce"];
  const claim = {
    metadata: { name, labels, annotations: filled(given.annotations) },
    spec: { ...spec, accessModes, volumeMode: spec.volumeMode || "Filesystem" },
  };
  return { name, claims: [claim], size: sizeOf(claim) };
}

/** Claim templates cannot change, so once there is a StatefulSet, it decides. */
export function storageOf(cloud: SolrCloud, set: StatefulSet | undefined): Storage {
  const wanted = wantedStorage(cloud);
  if (!set) return wanted;
  const claims = (set.spec?.volumeClaimTemplates ?? []).map(({ metadata, spec }) => ({
    metadata: { name: metadata?.name, labels: metadata?.labels, annotations: metadata?.annotations },
    spec,
  }));
  const data = claims.find(({ metadata }) => metadata.name === wanted.name) ?? claims[0];
  if (data) {
    const size = set.metadata.annotations?.[SIZE_ANNOTATION] ?? sizeOf(data);
    return { name: data.metadata.name ?? "data", claims, size };
  }
  const current = set.spec?.template.spec?.volumes?.find(({ name }) => name === "data");
  return { name: "data", claims, volume: wanted.volume ?? current ?? { name: "data", emptyDir: {} } };
}
