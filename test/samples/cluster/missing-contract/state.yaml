# The provider's CRD has no contract label, so the pass fails.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: harbour
  namespace: default
  finalizers: [cluster.cluster.x-k8s.io]
spec:
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: DevCluster, name: harbour }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevCluster
metadata:
  name: harbour
  namespace: default
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names: { kind: DevCluster, plural: devclusters }
  versions: [{ name: v1beta2 }]
