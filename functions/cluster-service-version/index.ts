import { children, defineFunction, type KubeObject, kind, kinds, matching, stage, z } from "unmoor";
import { isCopy } from "./lineage.ts";
import { fitsLabel, isUncontrolled, ownerLabels } from "./ownership.ts";
import { reconcile } from "./reconcile.ts";
import {
  APIService,
  GROUP,
  groupSpecSchema,
  KIND,
  OperatorGroup,
  settingsSchema,
  specSchema,
  statusSchema,
} from "./schema.ts";

const CLUSTER_RBAC = [kinds.ClusterRoleBinding, kinds.ClusterRole];
const WEBHOOKS = ["Validating", "Mutating"].map((type) =>
  kind("admissionregistration.k8s.io/v1", `${type}WebhookConfiguration`),
);

/** OLM's ClusterServiceVersion: checks an operator's prerequisites, runs it, and hands over to its successor. */
export default defineFunction({
  name: "cluster-service-version",
  resource: {
    group: GROUP,
    version: "v1alpha1",
    kind: KIND,
    shortNames: ["csv", "csvs"],
    spec: specSchema,
    status: statusSchema,
    columns: [
      { name: "Display", type: "string", jsonPath: ".spec.displayName" },
      { name: "Version", type: "string", jsonPath: ".spec.version" },
      { name: "Replaces", type: "string", jsonPath: ".spec.replaces" },
      { name: "Phase", type: "string", jsonPath: ".status.phase" },
      { name: "Reason", type: "string", jsonPath: ".status.reason" },
    ],
  },
  companions: [
    {
      group: GROUP,
      version: ["v1", "v1alpha2"],
      kind: OperatorGroup.kind,
      shortNames: ["og"],
      spec: groupSpecSchema,
      status: z.looseObject({}),
    },
  ],
  owns: [kinds.Deployment, kinds.ServiceAccount, kinds.Role, kinds.RoleBinding, ...CLUSTER_RBAC],
  manages: WEBHOOKS,
  reads: [OperatorGroup, kinds.Namespace, kinds.CustomResourceDefinition, APIService],
  finalizer: `${GROUP}/csv-cleanup`,
  settings: settingsSchema,
  grantsRights: ({ createRbac }) => createRbac,
  conditions: { ready: false },
  // One that came to look like a copy after it got the finalizer must still be able to go.
  skip: (csv) => isCopy(csv) && !csv.metadata.deletionTimestamp,
  reconcile,
  // By label as well, for what OLM made. The engine then removes the Roles in target namespaces.
  teardown: (csv) => [
    stage("cluster-scoped", [
      ...CLUSTER_RBAC.map((each) => children(each)),
      ...(fitsLabel(csv) ? [...CLUSTER_RBAC, ...WEBHOOKS] : []).map((each) =>
        matching<KubeObject>(each, { matchLabels: ownerLabels(csv) }, { where: isUncontrolled }),
      ),
    ]),
  ],
});
