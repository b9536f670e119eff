import type { KubeObject } from "unmoor";
import { GROUP, KIND } from "./schema.ts";

type Identified = Pick<KubeObject, "metadata">;
type Owner = NonNullable<KubeObject["metadata"]["ownerReferences"]>[number];

/** From the CSV's identity alone: nothing that its author can edit decides what its cleanup deletes. */
export function ownerLabels({ metadata }: Identified): Record<string, string> {
  return { "olm.owner": metadata.name, "olm.owner.namespace": metadata.namespace ?? "", "olm.owner.kind": KIND };
}

/** A longer name is not shortened for the label, because another CSV could be given the short form as its name. */
export function fitsLabel({ metadata }: Identified): boolean {
  return metadata.name.length <= 63;
}

export function hasOwnerLabels(object: Identified, csv: Identified): boolean {
  return Object.entries(ownerLabels(csv)).every(([key, value]) => object.metadata.labels?.[key] === value);
}

export function isOwnedBy(object: Identified, csv: Identified): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === csv.metadata.uid) ?? false;
}

/** A controller may copy the CSV's labels to objects of its own, which are not the CSV's to delete. */
export function isUncontrolled({ metadata }: Identified): boolean {
  return !metadata.ownerReferences?.some(({ controller }) => controller);
}

/** Its owners, if it has any and all of them are CSVs. */
export function csvOwners({ metadata: { ownerReferences = [] } }: Identified): Owner[] {
  const isCsv = ({ apiVersion, kind }: Owner): boolean => kind === KIND && apiVersion.startsWith(`${GROUP}/`);
  return ownerReferences.every(isCsv) ? ownerReferences : [];
}

/** It goes when other CSVs do: by garbage collection, or by their cleanup. */
export function belongsToOthers(object: Identified, csv: Identified): boolean {
  if (object.metadata.ownerReferences?.length) return csvOwners(object).length > 0 && !isOwnedBy(object, csv);
  return object.metadata.labels?.["olm.owner.kind"] === KIND && !hasOwnerLabels(object, csv);
}
