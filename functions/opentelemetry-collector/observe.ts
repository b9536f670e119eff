import { type Kind, type KubeObject, kinds, type ReadContext } from "unmoor";
import { appliedFields } from "./former.ts";
import { isUnclaimed, namesOf, selectorOf } from "./names.ts";
import { autoscalerOf } from "./scaling.ts";
import { type Collector, KIND } from "./schema.ts";
import { WORKLOAD_KINDS } from "./workload.ts";

const { ConfigMap, Service, ServiceAccount, PodDisruptionBudget, HorizontalPodAutoscaler, NetworkPolicy, Ingress } =
  kinds;
const SUPPORTING_KINDS: Kind[] = [ServiceAccount, PodDisruptionBudget, HorizontalPodAutoscaler, NetworkPolicy, Ingress];

export const NAMESPACED_KINDS = [...Object.values(WORKLOAD_KINDS), ConfigMap, Service, ...SUPPORTING_KINDS];

export interface Observed {
  workload?: KubeObject;
  /** A workload of another mode, where there is none of the spec's. */
  otherWorkload?: KubeObject;
  /** The live autoscaler's. */
  minimum?: number;
  /** The metadata of the ConfigMaps and Services, and until the workload is taken over, of the other children. */
  children: KubeObject[];
}

export async function observe(collector: Collector, kind: Kind, { read, list }: ReadContext): Promise<Observed> {
  // By name rather than uid, as the children of a collector that was restored from a backup have it.
  const isOurs = (object: KubeObject): boolean =>
    isUnclaimed(collector, object) ||
    (object.metadata.ownerReferences ?? []).some(
      (owner) => owner.controller && owner.kind === KIND && owner.name === collector.metadata.name,
    );
  const readOurs = async <T extends KubeObject>(of: Kind<T>): Promise<T | undefined> => {
    const object = await read(of, namesOf(collector).collector);
    return object && isOurs(object) ? object : undefined;
  };
  const listOurs = async (of: Kind): Promise<KubeObject[]> =>
    (await list(of, { matchLabels: selectorOf(collector) }, { metadataOnly: true })).filter(isOurs);

  const workload = await readOurs(kind);
  const otherKinds = workload ? [] : Object.values(WORKLOAD_KINDS).filter((other) => other !== kind);
  const { minReplicas, maxReplicas } = autoscalerOf(collector.spec);
  const [others, autoscaler, children] = await Promise.all([
    Promise.all(otherKinds.map(readOurs)),
    maxReplicas && !minReplicas ? readOurs(HorizontalPodAutoscaler) : undefined,
    Promise.all([ConfigMap, Service, ...(appliedFields(workload) ? [] : SUPPORTING_KINDS)].map(listOurs)),
  ]);
  return {
    workload,
    otherWorkload: others.find((other) => other?.metadata.ownerReferences?.length),
    minimum: autoscaler?.spec?.minReplicas,
    children: children.flat(),
  };
}
