import type { JsonObject } from "../../../shared/json.ts";
import type { Manifest } from "../../../shared/kube/objects.ts";
import { CONTROL_PLANE, CORE, INFRASTRUCTURE } from "./crds.ts";

export interface SampleOptions {
  namespace: string;
  name: string;
  workers: number;
}

/** A Cluster and its parts, as a person would write them: with no owner references and no labels. */
export function sampleCluster({ namespace, name, workers }: SampleOptions): Manifest[] {
  const manifest = (group: string, kind: string, suffix: string, spec: JsonObject): Manifest => ({
    apiVersion: `${group}/v1beta2`,
    kind,
    metadata: { namespace, name: name + suffix },
    spec,
  });
  const infrastructureRef = { apiGroup: INFRASTRUCTURE, kind: "DevMachineTemplate", name };
  return [
    manifest(INFRASTRUCTURE, "DevCluster", "", {}),
    manifest(INFRASTRUCTURE, "DevMachineTemplate", "", { template: { spec: {} } }),
    manifest(CONTROL_PLANE, "KubeadmControlPlane", "-control-plane", {
      replicas: 1,
      machineTemplate: { spec: { infrastructureRef } },
    }),
    manifest(CORE, "MachineDeployment", "-workers", {
      clusterName: name,
      replicas: workers,
      template: { spec: { clusterName: name, infrastructureRef, bootstrap: { dataSecretName: "stand-in" } } },
    }),
    manifest(CORE, "Cluster", "", {
      infrastructureRef: { apiGroup: INFRASTRUCTURE, kind: "DevCluster", name },
      controlPlaneRef: { apiGroup: CONTROL_PLANE, kind: "KubeadmControlPlane", name: `${name}-control-plane` },
    }),
  ];
}
