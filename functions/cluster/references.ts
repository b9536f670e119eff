import { type KubeObject, kinds, type ReadContext } from "unmoor";
import { otherClusterOf } from "./ownership.ts";
import { type Cluster, field, GROUP, isSet, PROVIDER_GROUPS, referenceSchema } from "./schema.ts";

export type ReferenceField = "infrastructureRef" | "controlPlaneRef";
export type Contract = "v1beta2" | "v1beta1";

export interface Reference {
  group: string;
  kind: string;
  name: string;
}

/** What a reference leads to. */
export type Target =
  | { state: "unset" }
  | { state: "failed"; error: unknown }
  | { state: "absent"; reference: Reference }
  | { state: "found"; object: KubeObject; contract: Contract };

const CONTRACTS: readonly Contract[] = ["v1beta2", "v1beta1"];

/** Undefined when the field is not set, and an error when it cannot be followed. */
export function referenceAt(cluster: Cluster, at: ReferenceField): Reference | Error | undefined {
  const raw = field(cluster.rawSpec, at);
  if (!isSet(raw)) return undefined;
  const parsed = referenceSchema.safeParse(raw).data;
  if (!parsed || !/^[A-Za-z][A-Za-z0-9-]*$/.test(parsed.kind) || !/^[a-z0-9][a-z0-9.-]*$/.test(parsed.name)) {
    return new Error(`spec.${at} needs a valid kind and name`);
  }
  const group = parsed.apiGroup || parsed.apiVersion?.split("/")[0];
  if (!group) return new Error(`spec.${at} needs apiGroup (v1beta2) or apiVersion (v1beta1)`);
  if (!PROVIDER_GROUPS.includes(group)) {
    const allowed = PROVIDER_GROUPS.join(" and ");
    return new Error(`spec.${at} is in API group ${JSON.stringify(group)}, but only ${allowed} are supported`);
  }
  return { group, kind: parsed.kind, name: parsed.name };
}

/** Kubernetes' order: stable before beta before alpha, then by number; anything else comes last, by name. */
export function highestVersion(versions: readonly string[]): string | undefined {
  const rank = (version: string): [number, number, number] => {
    const [matched, major, level, minor] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    return matched ? [["alpha", "beta", undefined].indexOf(level), Number(major), Number(minor ?? 0)] : [-1, 0, 0];
  };
  return versions.toSorted((first, second) => {
    const [a, b] = [rank(first), rank(second)];
    return b[0] - a[0] || b[1] - a[1] || b[2] - a[2] || (first < second ? -1 : 1);
  })[0];
}

/** A CRD's label names the contract in its key and the API versions in its value. The two are independent. */
async function findContract(
  { group, kind }: Reference,
  context: ReadContext,
): Promise<{ contract: Contract; version: string }> {
  const served = await context.discover({ group, kind });
  if (!served) throw new Error(`the cluster does not serve ${kind}.${group}; is its provider installed?`);
  if (!served.namespaced) throw new Error(`${kind}.${group} is not namespaced`);
  const name = `${served.plural}.${group}`;
  const crd = await context.read(kinds.CustomResourceDefinition, name, { metadataOnly: true });
  for (const contract of CONTRACTS) {
    const version = highestVersion(crd?.metadata.labels?.[`${GROUP}/${contract}`]?.split("_") ?? []);
    if (version) return { contract, version };
  }
  throw new Error(`CustomResourceDefinition ${name} has neither the label ${GROUP}/v1beta2 nor ${GROUP}/v1beta1`);
}

/** A failure is a result, so that it does not keep the other reference from being linked. */
export async function resolve(cluster: Cluster, at: ReferenceField, context: ReadContext): Promise<Target> {
  const reference = referenceAt(cluster, at);
  if (!reference) return { state: "unset" };
  if (reference instanceof Error) return { state: "failed", error: reference };
  const { group, kind, name } = reference;
  try {
    const { contract, version } = await findContract(reference, context);
    const object = await context.read<KubeObject>({ group, version, kind }, name);
    if (!object) return { state: "absent", reference };
    const other = otherClusterOf(cluster, object);
    if (other) throw new Error(`${kind} ${name} belongs to Cluster ${other}`);
    return { state: "found", object, contract };
  } catch (error) {
    return { state: "failed", error };
  }
}
