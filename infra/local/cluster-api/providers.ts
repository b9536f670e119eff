import type { JsonObject } from "../../../shared/json.ts";
import { isDeleting, type KubeObject } from "../../../shared/kube/objects.ts";
import { at, type ControllerContext, recordAt } from "./context.ts";
import { CONTROL_PLANE, CORE, INFRASTRUCTURE } from "./crds.ts";
import { CLUSTER_NAME, CONTROL_PLANE_LABEL, isProvisioned, PRE_TERMINATE_HOOK, scale } from "./machines.ts";

const OWN_HOOK = `${PRE_TERMINATE_HOOK}/kcp-cleanup`;

function trueCondition(type: string): JsonObject[] {
  const lastTransitionTime = new Date().toISOString().replace(/\.\d+/, "");
  return [{ type, status: "True", reason: type, message: "reported by a stand-in", lastTransitionTime }];
}

/** Returns whether it wrote. The host is under a name that is reserved never to resolve. */
async function offerEndpoint(context: ControllerContext, object: KubeObject): Promise<boolean> {
  if (at(object, "spec.controlPlaneEndpoint.host")) return false;
  return context.patch(object, {
    spec: { controlPlaneEndpoint: { host: `${object.metadata.name}.invalid`, port: 6443 } },
  });
}

export function infrastructureCluster(context: ControllerContext, object: KubeObject): Promise<void> {
  return context.finalized(object, `${object.kind.toLowerCase()}.${INFRASTRUCTURE}`, {
    async provision() {
      const current = context.cache.followsV1beta2(object);
      if (at(object, current ? "status.initialization.provisioned" : "status.ready")) return;
      if (!context.isDone(object, "provision") || (await offerEndpoint(context, object))) return;
      const zone = { controlPlane: true };
      const facts = current
        ? { initialization: { provisioned: true }, failureDomains: [{ name: "zone-a", ...zone }] }
        : { ready: true, failureDomains: { "zone-a": zone } };
      const failureDomains = at(object, "spec.failureDomains") ?? facts.failureDomains;
      await context.patch(object, { status: { ...facts, failureDomains, conditions: trueCondition("Ready") } });
    },
    cleanUp: () => context.isDone(object, "clean up"),
  });
}

export function infrastructureMachine(
  context: ControllerContext,
  object: KubeObject,
  cluster: KubeObject,
): Promise<void> {
  return context.finalized(object, `${object.kind.toLowerCase()}.${INFRASTRUCTURE}`, {
    async provision() {
      if (!isProvisioned(cluster)) return;
      const status = context.cache.followsV1beta2(object) ? { initialization: { provisioned: true } } : { ready: true };
      await context.patch(object, { status });
    },
    cleanUp: () => true,
  });
}

/** Acts like KubeadmControlPlane. A control plane without a machine template is a managed one, with no Machines. */
export async function controlPlane(context: ControllerContext, object: KubeObject, cluster: KubeObject): Promise<void> {
  const clusterName = cluster.metadata.name;
  const infrastructureRef =
    at(object, "spec.machineTemplate.spec.infrastructureRef") ?? at(object, "spec.machineTemplate.infrastructureRef");
  // Like the real controller, it ignores its Machines, and so leaks them, unless the Cluster is provisioned
  // and has an endpoint.
  const seesMachines = isProvisioned(cluster) && Boolean(at(cluster, "spec.controlPlaneEndpoint.host"));
  const machines = seesMachines ? context.ownedBy(object, "Machine") : [];
  const unhook = async (chosen: KubeObject[]): Promise<void> => {
    for (const machine of chosen.filter(({ metadata }) => metadata.annotations?.[OWN_HOOK] !== undefined)) {
      await context.patch(machine, { metadata: { annotations: { [OWN_HOOK]: null } } });
    }
  };

  await context.finalized(object, `${object.kind.replace(/ControlPlane$/, "").toLowerCase()}.${CONTROL_PLANE}`, {
    async provision() {
      if (infrastructureRef) {
        if (!seesMachines) return;
        await unhook(machines.filter(isDeleting));
        await scale(context, object, cluster, {
          labels: { [CONTROL_PLANE_LABEL]: "", [`${CORE}/control-plane-name`]: object.metadata.name },
          annotations: { [OWN_HOOK]: "" },
          spec: { infrastructureRef, bootstrap: { dataSecretName: "stand-in" } },
        });
        if (!machines.some((machine) => at(machine, "status.nodeRef"))) return;
      } else if (
        !isProvisioned(cluster) ||
        !context.isDone(object, "provision") ||
        (await offerEndpoint(context, object))
      ) {
        return;
      }
      const current = context.cache.followsV1beta2(object);
      if (at(object, current ? "status.initialization.controlPlaneInitialized" : "status.initialized")) return;
      const status = current
        ? { initialization: { controlPlaneInitialized: true }, conditions: trueCondition("Available") }
        : { initialized: true, ready: true };
      await context.patch(object, { status });
    },
    async cleanUp() {
      if (machines.length === 0) return true;
      const others = [...context.list("Machine", object), ...context.list("MachinePool", object)].filter(
        (other) =>
          (at(other, "spec.clusterName") ?? recordAt(other, "metadata.labels")[CLUSTER_NAME]) === clusterName &&
          !machines.includes(other),
      );
      if (others.length > 0) return false;
      await unhook(machines);
      await context.delete(machines);
      return false;
    },
  });
}
