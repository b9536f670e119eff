// Small manifests for tests that care about what happens to an object, and not about its content.
export const RBAC = "rbac.authorization.k8s.io/v1";

export function withMetadata(manifest, metadata) {
  return { ...manifest, metadata: { ...manifest.metadata, ...metadata } };
}

export function secret(name: string, stringData = {}) {
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData };
}

export function claim(name: string) {
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name }, spec };
}

/** Binds a ClusterRole to the ServiceAccount of the binding's own name. */
export function roleBinding(name: string, clusterRole: string) {
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: clusterRole };
  return {
    apiVersion: RBAC,
    kind: "RoleBinding",
    metadata: { name },
    roleRef,
    subjects: [{ kind: "ServiceAccount", name }],
  };
}

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

/** Names that together are just too long for an inventory to list. */
export const LONG_NAMES = numbered("long", 110).map((name) => `${name}-`.padEnd(253, "x"));
