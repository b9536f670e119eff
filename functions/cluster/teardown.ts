import { isDeepStrictEqual } from "node:util";
import { type KubeObject, type Members, matching, named, type Stage, stage, waiting } from "unmoor";
import { CONTROL_PLANE, conditionIn, INFRASTRUCTURE, type Role } from "./contract.ts";
import {
  DESCENDANT_KINDS,
  isControlPlaneMachine,
  isDeletable,
  isDescendant,
  MACHINE,
  otherClusterOf,
} from "./ownership.ts";
import { referenceAt } from "./references.ts";
import type { Cluster } from "./schema.ts";

// Cluster API's controllers order their own dependents, which a foreground delete would undo.
const propagation = "Background";

function descendants(cluster: Cluster, part: "workers" | "control-plane"): Members[] {
  const controlPlane = part === "control-plane";
  return (controlPlane ? [MACHINE] : DESCENDANT_KINDS).map((kind) =>
    matching(
      kind,
      {},
      {
        where: (object) => isDescendant(cluster, object) && isControlPlaneMachine(object) === controlPlane,
        delete: (object) => isDeletable(cluster, object),
        propagation,
      },
    ),
  );
}

function provider(cluster: Cluster, name: string, role: Role): Stage | undefined {
  const reference = referenceAt(cluster, role.reference);
  if (!reference) return undefined;
  if (reference instanceof Error) {
    // A Cluster that was never reconciled has linked nothing. Any other may have an object that must not be skipped.
    if (!conditionIn(cluster.status, role.mirror)) return stage(name, []);
    return stage(name, () => waiting(`${reference.message}; correct the reference, or remove it to go on`, 30));
  }
  const { group, kind } = reference;
  const where = (object: KubeObject): boolean =>
    object.metadata.namespace === cluster.metadata.namespace && !otherClusterOf(cluster, object);
  return stage(name, named({ group, kind }, reference.name, { where, propagation, kindRequired: true }));
}

/**
 * A provider's control-plane Machines are in no stage. They go only with their control plane, so waiting for them
 * among the workers would never end, and deleting them would have them replaced.
 */
export function teardown(cluster: Cluster): Stage[] {
  // A managed control plane may be its own infrastructure, and an object can be in one stage only.
  const same = isDeepStrictEqual(referenceAt(cluster, "controlPlaneRef"), referenceAt(cluster, "infrastructureRef"));
  return [
    stage("workers", descendants(cluster, "workers")),
    provider(cluster, "control-plane", CONTROL_PLANE) ?? stage("control-plane", descendants(cluster, "control-plane")),
    (!same && provider(cluster, "infrastructure", INFRASTRUCTURE)) || stage("infrastructure", []),
  ];
}
