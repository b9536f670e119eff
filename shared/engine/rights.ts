// What the engine asks of the API server on one function's behalf. `unmoor manifests` grants this, and the source of a
// derived function checks it.
import { pluralOf } from "../crd/generate.ts";
import type { FunctionDefinition } from "../definition/function.ts";
import { isAmong, type Kind, kinds } from "../definition/kinds.ts";
import { traitsOf } from "../definition/traits.ts";

export interface Right {
  kind: Kind;
  verbs: string[];
  subresource?: "status" | "finalizers";
  /** Limits it to one object. */
  name?: string;
  /** The engine does without it, or may turn out not to need it. */
  optional?: boolean;
}

/** One verb on one resource, as an access review takes it. */
export interface Permission {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
}

const READ = ["get", "list"];

/** `served` is what is known of the parent's kind. The engine never uses `update` or `watch` on an object. */
export function rightsOf(fn: FunctionDefinition, served: { namespaced?: boolean; plural?: string }): Right[] {
  const { writesStatus, definesFunctions, coverage, inputKinds, anyMemberKind } = traitsOf(fn);
  const { namespaced, plural = pluralOf(fn.resource) } = served;
  const parent = { group: fn.resource.group, kind: fn.resource.kind, plural: fn.resource.plural };
  const statusOf = (kind: Kind): Right[] => (coverage ? [] : [{ kind, verbs: ["patch"], subresource: "status" }]);
  const crd = { kind: kinds.CustomResourceDefinition, verbs: ["get"], name: `${plural}.${parent.group}` };
  const witnesses = [...(namespaced === false ? [] : [kinds.ConfigMap]), ...(namespaced ? [] : [kinds.ClusterRole])];
  // It deletes its own object in a terminating namespace, or when the author's `reconcile` asks for that.
  const deletesParent = namespaced !== false || !(coverage || definesFunctions);

  return [
    { kind: parent, verbs: [...READ, "patch", ...(deletesParent ? ["delete"] : [])] },
    // The status schema is read from the CRD. A kind without one has its conditions in an annotation.
    ...(writesStatus && parent.group.includes(".") ? [...statusOf(parent), crd] : []),
    // OwnerReferencesPermissionEnforcement asks this of whoever sets blockOwnerDeletion.
    ...(mayHaveDependents(fn) ? [{ kind: parent, verbs: ["update"], subresource: "finalizers" as const }] : []),
    ...fn.owns.map((kind) => ({ kind, verbs: verbsOnChildren(fn, kind) })),
    // Changing an object's owner references takes `delete` too.
    ...fn.manages.flatMap((kind) => [
      { kind, verbs: [...READ, "patch", "delete"] },
      ...(anyMemberKind ? [] : statusOf(kind)),
    ]),
    // A needed input gets a finalizer.
    ...fn.reads.map((kind) => ({ kind, verbs: isAmong(inputKinds, kind) ? [...READ, "patch"] : READ })),
    ...(mayHaveDependents(fn)
      ? witnesses.flatMap((kind) => [
          { kind, verbs: ["get", "create", "patch", "delete"], optional: witnesses.length > 1 },
          // Without it, a sweep reads them one by one. The same goes for Namespaces.
          { kind, verbs: ["list"], optional: true },
        ])
      : []),
    { kind: kinds.Namespace, verbs: READ, optional: true },
    { kind: { group: "", kind: "Event" }, verbs: ["create"], optional: true },
  ];
}

/** Children or a witness. A function that can have neither has no right to touch the witness of an earlier release. */
export function mayHaveDependents(fn: FunctionDefinition): boolean {
  return fn.owns.length > 0 || Boolean(fn.teardown && traitsOf(fn).beginsDeletions);
}

/** An apply that creates takes both `patch` and `create`. */
function verbsOnChildren(fn: FunctionDefinition, { group, kind }: Kind): string[] {
  const verbs = [...READ, "patch", "delete"];
  const grantsRights = group === kinds.Role.group ? fn.grantsRights?.(fn.configured) : undefined;
  if (grantsRights === false) return verbs;
  return [...verbs, "create", ...(grantsRights && !kind.endsWith("Binding") ? ["escalate", "bind"] : [])];
}

/** `delete deployments.apps`, as `kubectl auth can-i` takes it. */
export function describePermission({ verb, group, resource, subresource }: Permission): string {
  return `${verb} ${resource}${group && `.${group}`}${subresource ? ` --subresource=${subresource}` : ""}`;
}
