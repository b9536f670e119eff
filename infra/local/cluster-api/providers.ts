import type { JsonObject } from "../../../shared/json.ts";
import { isDeleting, type KubeObject } from "../../../shared/kube/objects.ts";
import { CONTROL_PLANE, CORE, INFRASTRUCTURE } from "./crds.ts";
import { CLUSTER_NAME, CONTROL_PLANE_LABEL, isProvisioned, PRE_TERMINATE_HOOK, scale } from "./machines.ts";
import { at, recordAt, type Step } from "./step.ts";

const OWN_HOOK = `${PRE_TERMINATE_HOOK}/kcp-cleanup`;

function trueCondition(type: string): JsonObject[] {
  const lastTransitionTime = new Date().toISOString().replace(/\.\d+/, "");
  return [{ type, status: "True", reason: type, message: "reported by a stand-in", lastTransitionTime }];
}

/** Returns whether it wrote. The host is under a name that is reserved never to resolve. */
async function offerEndpoint(step: Step, object: KubeObject): Promise<boolean> {
  if (at(object, "spec.controlPlaneEndpoint.host")) return false;
  return step.patch(object, {
    spec: { controlPlaneEndpoint: { host: `${object.metadata.name}.invalid`, port: 6443 } },
  });
}

export function infrastructureCluster(step: Step, object: KubeObject): Promise<void> {
  return step.finalized(object, `${object.kind.toLowerCase()}.${INFRASTRUCTURE}`, {
    async provision() {
      const current = step.world.followsV1beta2(object);
      if (at(object, current ? "status.initialization.provisioned" : "status.ready")) return;
      if (!step.isDone(object, "provision") || (await offerEndpoint(step, object))) return;
      const zone = { controlPlane: true };
      const facts = current
        ? { initialization: { provisioned: true }, failureDomains: [{ name: "zone-a", ...zone }] }
        : { ready: true, failureDomains: { "zone-a": zone } };
      const failureDomains = at(object, "spec.failureDomains") ?? facts.failureDomains;
      await step.patch(object, { status: { ...facts, failureDomains, conditions: trueCondition("Ready") } });
    },
    cleanUp: () => step.isDone(object, "clean up"),
  });
}

export function infrastructureMachine(step: Step, object: KubeObject, cluster: KubeObject): Promise<void> {
  return step.finalized(object, `${object.kind.toLowerCase()}.${INFRASTRUCTURE}`, {
    async provision() {
      if (!isProvisioned(cluster)) return;
      const status = step.world.followsV1beta2(object) ? { initialization: { provisioned: true } } : { ready: true };
      await step.patch(object, { status });
    },
    cleanUp: () => true,
  });
}

/** Like KubeadmControlPlane. One without a machine template is a managed one, with no Machines. */
export async function controlPlane(step: Step, object: KubeObject, cluster: KubeObject): Promise<void> {
  const clusterName = cluster.metadata.name;
  const infrastructureRef =
    at(object, "spec.machineTemplate.spec.infrastructureRef") ?? at(object, "spec.machineTemplate.infrastructureRef");
  // Like the real one, it is blind to its Machines without these, and leaks them.
  const sighted = isProvisioned(cluster) && Boolean(at(cluster, "spec.controlPlaneEndpoint.host"));
  const machines = sighted ? step.ownedBy(object, "Machine") : [];
  const unhook = async (chosen: KubeObject[]): Promise<void> => {
    for (const machine of chosen.filter(({ metadata }) => metadata.annotations?.[OWN_HOOK] !== undefined)) {
      await step.patch(machine, { metadata: { annotations: { [OWN_HOOK]: null } } });
    }
  };

  await step.finalized(object, `${object.kind.replace(/ControlPlane$/, "").toLowerCase()}.${CONTROL_PLANE}`, {
    async provision() {
      if (infrastructureRef) {
        if (!sighted) return;
        await unhook(machines.filter(isDeleting));
        await scale(step, object, cluster, {
          labels: { [CONTROL_PLANE_LABEL]: "", [`${CORE}/control-plane-name`]: object.metadata.name },
          annotations: { [OWN_HOOK]: "" },
          spec: { infrastructureRef, bootstrap: { dataSecretName: "stand-in" } },
        });
        if (!machines.some((machine) => at(machine, "status.nodeRef"))) return;
      } else if (!isProvisioned(cluster) || !step.isDone(object, "provision") || (await offerEndpoint(step, object))) {
        return;
      }
      const current = step.world.followsV1beta2(object);
      if (at(object, current ? "status.initialization.controlPlaneInitialized" : "status.initialized")) return;
      const status = current
        ? { initialization: { controlPlaneInitialized: true }, conditions: trueCondition("Available") }
        : { initialized: true, ready: true };
      await step.patch(object, { status });
    },
    async cleanUp() {
      if (machines.length === 0) return true;
      const others = [...step.list("Machine", object), ...step.list("MachinePool", object)].filter(
        (other) =>
          (at(other, "spec.clusterName") ?? recordAt(other, "metadata.labels")[CLUSTER_NAME]) === clusterName &&
          !machines.includes(other),
      );
      if (others.length > 0) return false;
      await unhook(machines);
      await step.delete(machines);
      return false;
    },
  });
}
