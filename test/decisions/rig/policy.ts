import teardownPolicy from "../../../functions/teardown-policy/index.ts";
import { generateCrd } from "../../../shared/crd/generate.ts";
import { resolveDerived } from "../../../shared/engine/index.ts";
import { added, edited } from "./given.ts";
import { LABELS } from "./shop.ts";

export { teardownPolicy };

/** A stage of a policy. */
export function deleting(name, apiVersion, kind) {
  return { name, delete: [{ apiVersion, kind, selector: { matchLabels: LABELS } }] };
}

export function policy(name, stages, target = { apiVersion: "example.dev/v1", kind: "Shop" }) {
  return { apiVersion: "unmoor.dev/v1alpha1", kind: "TeardownPolicy", metadata: { name }, spec: { target, stages } };
}

export const TRAFFIC = deleting("traffic", "v1", "Service");
export const STORAGE = deleting("storage", "v1", "PersistentVolumeClaim");

/** The policy of most rows, and the name by which a row refers to it. */
export const ordered = policy("ordered", [TRAFFIC, STORAGE]);
export const POLICY = "TeardownPolicy ordered";

export const installed = (...policies) => added(generateCrd(teardownPolicy), ...policies);
export const spoilt = edited(POLICY, { spec: { pausedWhen: "not ( an expression" } });

/** The function that a policy defines at the time of each pass. */
export const derivedFrom = (name) => (reader) => resolveDerived(teardownPolicy, name, reader);
