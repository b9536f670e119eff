import { children, type KubeObject, kinds, matching, named, type Stage, type StoredParent, stage } from "unmoor";
import { claimSelector, deletesClaims, isDataClaim, knownTemplates } from "./claims.ts";
import { isMeantFor, isOwnedBy, isSolrPod, nameOf, selectorOf, ZookeeperCluster } from "./cloud.ts";
import type { Status } from "./schema.ts";

/** Only claims are beyond the garbage collector, so with none to delete there is no work and no finalizer. */
export function teardown(cloud: StoredParent<unknown, Status>): Stage[] {
  // Nothing is made for a name that cannot be a label value.
  if (!deletesClaims(cloud.rawSpec) || cloud.metadata.name.length > 63) return [];
  const matchLabels = claimSelector(cloud, cloud.status?.podSelector);
  const where = (claim: KubeObject): boolean => isDataClaim(claim, cloud, knownTemplates(cloud, cloud.rawSpec));
  const isOurs = (object: KubeObject): boolean => isOwnedBy(object, cloud);
  const pods = matching(
    kinds.Pod,
    { matchLabels: selectorOf(cloud) },
    {
      where: (pod) => isSolrPod(pod, cloud),
      // The others go with their StatefulSet, which would only make them again.
      delete: ({ metadata }) => !metadata.ownerReferences?.some(({ controller }) => controller),
    },
  );
  // What upstream's operator made is among the children only once it has been adopted, and that may never have happened.
  const upstreamSet = named(kinds.StatefulSet, nameOf(cloud), {
    where: (set) => isMeantFor(set, cloud),
    delete: isOurs,
  });
  const upstreamZookeeper = named(ZookeeperCluster, nameOf(cloud, "zookeeper"), { where: isOurs });
  return [
    stage("solr", [children(kinds.StatefulSet), upstreamSet, pods]),
    ...(matchLabels ? [stage("claims", matching(kinds.PersistentVolumeClaim, { matchLabels }, { where }))] : []),
    stage("zookeeper", [children(ZookeeperCluster), upstreamZookeeper]),
  ];
}
