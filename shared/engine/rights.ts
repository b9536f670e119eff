import type { FunctionDefinition } from "../definition/function.ts";
import { kinds } from "../definition/kinds.ts";
import type { ClusterReader, KubeClient } from "../kube/client.ts";
import type { ApiResource } from "../kube/discovery.ts";
import { type KindRef, kindKey } from "../kube/objects.ts";

export interface Right {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
}

export interface Requirements {
  rights: Right[];
  unknownKinds: string[];
  /** Member kinds that are namespaced where the target has no namespace, or the other way round. */
  outOfScope: string[];
}

const REVIEWS_AT_ONCE = 8;

/** What a derived function asks of the cluster. */
export async function requirementsOf(fn: FunctionDefinition, reader: ClusterReader): Promise<Requirements> {
  const rights = new Map<string, Right>();
  const unknownKinds = new Set<string>();
  const outOfScope = new Set<string>();
  const require = async (kind: KindRef, verbs: string[], subresource?: string): Promise<ApiResource[]> => {
    const found = kind.kind === "*" ? await reader.kindsIn(kind.group) : [await reader.resource(kind)];
    const served = found.filter((resource) => resource !== undefined);
    if (served.length === 0) unknownKinds.add(`${kindKey(kind)}${kind.version ? ` (${kind.version})` : ""}`);
    for (const { group, plural } of served) {
      for (const right of verbs.map((verb) => ({ verb, group, resource: plural, subresource }))) {
        rights.set(describeRight(right), right);
      }
    }
    return served;
  };

  const kind = { group: fn.resource.group, version: fn.versions[0] || undefined, kind: fn.resource.kind };
  const [target] = await require(kind, ["get", "list", "patch"]);
  if (target) {
    // It deletes its own object in a terminating namespace, and the witness blocks its owner's deletion.
    if (target.namespaced) await require(kind, ["delete"]);
    await require(kind, ["update"], "finalizers");
    await require(target.namespaced ? kinds.ConfigMap : kinds.ClusterRole, ["get", "create", "patch", "delete"]);
  }
  const inNamespace = target?.namespaced || kindKey(kind) === kindKey(kinds.Namespace);
  for (const member of [...fn.manages, ...fn.reads]) {
    const writes = fn.manages.includes(member) ? ["patch", "delete"] : fn.derived?.keeps?.includes(member) && ["patch"];
    const [served] = await require(member, ["get", "list", ...(writes || [])]);
    if (target && served && member.kind !== "*" && served.namespaced !== inNamespace) outOfScope.add(kindKey(member));
  }
  return { rights: [...rights.values()], unknownKinds: [...unknownKinds], outOfScope: [...outOfScope] };
}

/** `delete deployments.apps`, as `kubectl auth can-i` takes it. */
export function describeRight({ verb, group, resource, subresource }: Right): string {
  return `${verb} ${resource}${group && `.${group}`}${subresource ? ` --subresource=${subresource}` : ""}`;
}

/** Those of `rights` that the client lacks in all namespaces. Each question is a POST, though it stores nothing. */
export async function missingAmong(rights: Right[], client: KubeClient): Promise<string[]> {
  const ask = async (right: Right): Promise<string[]> => {
    const review = {
      apiVersion: "authorization.k8s.io/v1",
      kind: "SelfSubjectAccessReview",
      spec: { resourceAttributes: right },
    };
    const { status } = await client.create<{ status?: { allowed?: boolean } }>(review);
    return status?.allowed ? [] : [describeRight(right)];
  };
  const missing: string[] = [];
  for (let start = 0; start < rights.length; start += REVIEWS_AT_ONCE) {
    missing.push(...(await Promise.all(rights.slice(start, start + REVIEWS_AT_ONCE).map(ask))).flat());
  }
  return missing;
}
