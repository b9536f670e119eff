import type { Manifest } from "../../../shared/kube/objects.ts";
import { type DeploymentPlan, labelsOf, objectOf } from "./plan.ts";
import { type Grant, toRules } from "./rules.ts";

const RBAC = "rbac.authorization.k8s.io";

/** A part's ServiceAccount with its rights. They are bound cluster-wide, since a terminating namespace loses its RoleBindings. */
export function account(plan: DeploymentPlan, part: string, everywhere: Grant[], atHome: Grant[] = []): Manifest[] {
  const { namespace } = plan;
  const pair = (kind: string, metadata: Manifest["metadata"], grants: Grant[]): Manifest[] => {
    if (grants.length === 0) return [];
    const common = { apiVersion: `${RBAC}/v1`, kind, metadata: { ...metadata, labels: labelsOf(part) } };
    const roleRef = { apiGroup: RBAC, kind, name: metadata.name };
    const subjects = [{ kind: "ServiceAccount", name: part, namespace }];
    return [
      { ...common, rules: toRules(grants) },
      { ...common, kind: `${kind}Binding`, roleRef, subjects },
    ];
  };
  return [
    objectOf(plan, ["v1", "ServiceAccount"], { part }),
    // The namespace in the name keeps two deployments apart.
    ...pair("ClusterRole", { name: `unmoor:${namespace}:${part}` }, everywhere),
    ...pair("Role", { name: part, namespace }, atHome),
  ];
}

export function usernameOf({ namespace }: DeploymentPlan, part: string): string {
  return `system:serviceaccount:${namespace}:${part}`;
}
