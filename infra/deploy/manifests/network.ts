import type { JsonObject } from "../../../shared/json.ts";
import type { Manifest } from "../../../shared/kube/objects.ts";
import { type DeploymentPlan, labelsOf, objectOf } from "./plan.ts";

/** Lets `ingress` reach one part, or all. What no policy lets in is refused. Egress stays open. */
export function networkPolicy(plan: DeploymentPlan, part: string | undefined, ingress: JsonObject[]): Manifest {
  const spec = { podSelector: { matchLabels: labelsOf(part) }, policyTypes: ["Ingress"], ingress };
  return objectOf(plan, ["networking.k8s.io/v1", "NetworkPolicy"], { part }, { spec });
}

/** An empty list gives no rule, because a rule with an empty `from` lets everybody in. */
export function fromNamespaces(values: readonly string[]): JsonObject[] {
  const matchExpressions = [{ key: "kubernetes.io/metadata.name", operator: "In", values }];
  return values.length > 0 ? [{ from: [{ namespaceSelector: { matchExpressions } }] }] : [];
}
