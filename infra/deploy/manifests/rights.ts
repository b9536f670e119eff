import { hasAdmissionHook } from "../../../shared/admission/index.ts";
import type { FunctionDefinition } from "../../../shared/definition/function.ts";
import { isAmong, type Kind, kinds } from "../../../shared/definition/kinds.ts";
import { kindOf } from "../../../shared/kube/objects.ts";
import { holdPolicy } from "../hold-policy.ts";
import { webhookRef } from "../webhook.ts";
import type { Namer } from "./plurals.ts";
import type { Grant } from "./rules.ts";

const READ = ["get", "list"];
const EVENT: Kind = { group: "", kind: "Event" };
const RBAC = kinds.Role.group;

export const TOKEN_REVIEWS: Grant = { group: "authentication.k8s.io", resource: "tokenreviews", verbs: ["create"] };
export const ACCESS_REVIEWS: Grant = {
  group: "authorization.k8s.io",
  resource: "subjectaccessreviews",
  verbs: ["create"],
};

/** What the engine asks of the API server on one function's behalf. It never uses `update` or `watch` on an object. */
export function functionGrants(fn: FunctionDefinition, name: Namer): Grant[] {
  const on = (kind: Kind, verbs: string[], subresource?: string): Grant => ({
    group: kind.group,
    resource: [name(kind).plural, subresource].filter(Boolean).join("/"),
    verbs,
  });
  const statusOf = (kind: Kind): Grant[] =>
    name(kind).hasStatus && !fn.derived ? [on(kind, ["patch"], "status")] : [];
  const parent = parentOf(fn);
  const { plural, namespaced } = name(parent);
  const grantsRights = fn.grantsRights?.(fn.configured);
  const roles = fn.owns.filter(({ group, kind }) => group === RBAC && !kind.endsWith("Binding"));
  const witnesses = [namespaced !== false && kinds.ConfigMap, !namespaced && kinds.ClusterRole];

  const { derived } = fn;
  const deletesOwn = namespaced !== false || !(derived || fn.derive);
  const isKept = (kind: Kind): boolean => (derived ? isAmong(derived.keeps ?? [], kind) : Boolean(fn.needs));

  return [
    // It deletes its own object in a terminating namespace, or when the function asks for that.
    on(parent, [...READ, "patch", ...(deletesOwn ? ["delete"] : [])]),
    // The status schema is read from the CRD. A kind without one has its conditions in an annotation.
    ...(parent.group.includes(".") && !derived
      ? [...statusOf(parent), { ...on(kinds.CustomResourceDefinition, ["get"]), name: `${plural}.${parent.group}` }]
      : []),
    // OwnerReferencesPermissionEnforcement asks this of whoever sets blockOwnerDeletion.
    ...(fn.owns.length > 0 || fn.teardown ? [on(parent, ["update"], "finalizers")] : []),
    // An apply that creates takes both `patch` and `create`.
    ...fn.owns.map((kind) => {
      const creates = kind.group !== RBAC || grantsRights !== false;
      return on(kind, [...READ, ...(creates ? ["create"] : []), "patch", "delete"]);
    }),
    ...(grantsRights ? roles.map((kind) => on(kind, ["escalate", "bind"])) : []),
    // Changing an object's owner references takes `delete` too.
    ...fn.manages.flatMap((kind) => [on(kind, [...READ, "patch", "delete"]), ...statusOf(kind)]),
    // A needed input gets a finalizer.
    ...fn.reads.map((kind) => on(kind, isKept(kind) ? [...READ, "patch"] : READ)),
    ...witnesses.flatMap((kind) => {
      if (!kind || !(fn.teardown || fn.owns.length > 0)) return [];
      return on(kind, fn.teardown ? ["get", "create", "patch", "delete"] : ["get"]);
    }),
    on(kinds.Namespace, ["get"]),
    on(EVENT, ["create"]),
    // `serve` looks whether a webhook of its own is registered.
    ...(hasAdmissionHook(fn) ? [{ ...on(kindOf(webhookRef(fn)), ["get"]), name: webhookRef(fn).name }] : []),
  ];
}

/** It asks for metadata alone, but RBAC cannot say so. The hold policy is looked up to warn when it is missing. */
export function watcherGrants(functions: readonly FunctionDefinition[], name: Namer): Grant[] {
  const watched = [...functions.flatMap(kindsOf), kinds.Namespace, kinds.CustomResourceDefinition];
  return [
    ...watched.map((kind) => ({ group: kind.group, resource: name(kind).plural, verbs: ["list", "watch"] })),
    ...holdPolicy().map((manifest) => {
      const kind = kindOf(manifest);
      return { group: kind.group, resource: name(kind).plural, verbs: ["get"], name: manifest.metadata.name };
    }),
  ];
}

/** RBAC cannot limit `create` to a name. */
export function leaseGrants(name: string): Grant[] {
  const leases = { group: "coordination.k8s.io", resource: "leases" };
  return [
    { ...leases, verbs: ["create"] },
    { ...leases, verbs: ["get", "update"], name },
  ];
}

export function kindsOf(fn: FunctionDefinition): Kind[] {
  return [parentOf(fn), ...fn.owns, ...fn.manages, ...fn.reads];
}

function parentOf({ resource: { group, kind, plural } }: FunctionDefinition): Kind {
  return { group, kind, plural };
}
