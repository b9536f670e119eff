import type { ClusterReader, KubeClient } from "../../shared/kube/client.ts";
import { ApiError, KindNotServedError } from "../../shared/kube/errors.ts";
import { type Manifest, refTo } from "../../shared/kube/objects.ts";
import { HOLD_LABEL } from "../../shared/stored/index.ts";

const NAME = "hold.unmoor.dev";
const API_VERSION = "admissionregistration.k8s.io/v1";

/** The garbage collector and the namespace controller. Without accounts of their own, both use the last name. */
export const CASCADE_USERS = [
  "system:serviceaccount:kube-system:generic-garbage-collector",
  "system:serviceaccount:kube-system:namespace-controller",
  "system:kube-controller-manager",
];

/** This object is never stored. The policy refuses a dry run of its creation, and so shows that it is in force. */
const PROBE: Manifest = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `probes.${NAME}`, labels: { [HOLD_LABEL]: "probe" } },
  spec: {
    group: NAME,
    scope: "Cluster",
    names: { kind: "Probe", plural: "probes" },
    versions: [{ name: "v1", served: false, storage: true, schema: { openAPIV3Schema: { type: "object" } } }],
  },
};

const LABELS = "oldObject.metadata.labels";
const HOLDERS = `${LABELS}.filter(key, key.startsWith('unmoor.dev/') && key != '${HOLD_LABEL}')`;

export const NO_POLICY_API =
  "cascades are not paced: this cluster has no ValidatingAdmissionPolicy v1 (Kubernetes 1.30 or later), " +
  "so foreground and namespace deletion remove all stages at once";

/** The policy and its binding. They make Kubernetes' cascades wait for a held object's stage, and refuse no person. */
export function holdPolicy(): Manifest[] {
  const policy = {
    // A fault in the policy must not stop the cluster's garbage collection.
    failurePolicy: "Ignore",
    matchConstraints: {
      objectSelector: { matchExpressions: [{ key: HOLD_LABEL, operator: "Exists" }] },
      resourceRules: [
        { operations: ["DELETE"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"] },
        {
          operations: ["CREATE"],
          apiGroups: ["apiextensions.k8s.io"],
          apiVersions: ["v1"],
          resources: ["customresourcedefinitions"],
          resourceNames: [PROBE.metadata.name],
        },
      ],
    },
    matchConditions: [
      {
        name: "cascade-or-probe",
        expression: `request.operation == 'DELETE' ? request.userInfo.username in ${JSON.stringify(CASCADE_USERS)} : request.dryRun`,
      },
    ],
    validations: [
      {
        expression: `request.operation == 'DELETE' && ${LABELS}['${HOLD_LABEL}'] != request.resource.resource`,
        reason: "Forbidden",
        message: "unmoor holds this object until its teardown stage begins",
        messageExpression: [
          "'unmoor holds this object until its teardown stage begins ['",
          `${HOLDERS}.map(key, key + '=' + ${LABELS}[key]).join(', ')`,
          `']; deleting it directly, or removing its label ${HOLD_LABEL}, skips the wait'`,
        ].join(" + "),
      },
    ],
  };
  const binding = { policyName: NAME, validationActions: ["Deny"] };
  return [
    { apiVersion: API_VERSION, kind: "ValidatingAdmissionPolicy", metadata: { name: NAME }, spec: policy },
    { apiVersion: API_VERSION, kind: "ValidatingAdmissionPolicyBinding", metadata: { name: NAME }, spec: binding },
  ];
}

/** The API server takes up to a second to load a policy. Undefined when the probe is refused for another reason. */
export async function isHoldPolicyInForce(client: KubeClient): Promise<boolean | undefined> {
  try {
    await client.create(PROBE, { dryRun: true });
    return false;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return error.message.includes(`ValidatingAdmissionPolicy '${NAME}'`) || undefined;
  }
}

/** What to tell the user if the policy is known to be missing. It never throws: not knowing is no reason to stop. */
export async function holdPolicyWarning(client: ClusterReader): Promise<string | undefined> {
  for (const manifest of holdPolicy()) {
    try {
      if (await client.get(refTo(manifest), { metadataOnly: true })) continue;
      return (
        `cascades are not paced: ${manifest.kind} ${NAME} is missing, so foreground and namespace deletion ` +
        'remove all stages at once; "unmoor install FUNCTION" adds it'
      );
    } catch (error) {
      if (error instanceof KindNotServedError) return NO_POLICY_API;
    }
  }
  return undefined;
}
