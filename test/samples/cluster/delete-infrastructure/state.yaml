# Only the infrastructure is left.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: harbour
  namespace: default
  finalizers: [cluster.cluster.x-k8s.io]
  deletionTimestamp: "2026-01-01T12:00:00Z"
spec:
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: DevCluster, name: harbour }
  controlPlaneRef: { apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: harbour }
  controlPlaneEndpoint: { host: harbour.invalid, port: 6443 }
status:
  phase: Provisioned
  initialization: { infrastructureProvisioned: true, controlPlaneInitialized: true }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevCluster
metadata:
  name: harbour
  namespace: default
  labels: { cluster.x-k8s.io/cluster-name: harbour }
  finalizers: [devcluster.infrastructure.cluster.x-k8s.io]
  ownerReferences: [{ apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: harbour }]
spec:
  controlPlaneEndpoint: { host: harbour.invalid, port: 6443 }
status:
  initialization: { provisioned: true }
  failureDomains: [{ name: zone-a, controlPlane: true }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devclusters.infrastructure.cluster.x-k8s.io
  labels: { cluster.x-k8s.io/v1beta2: v1beta2 }
spec:
  group: infrastructure.cluster.x-k8s.io
  names: { kind: DevCluster, plural: devclusters }
  versions: [{ name: v1beta2 }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubeadmcontrolplanes.controlplane.cluster.x-k8s.io
  labels: { cluster.x-k8s.io/v1beta2: v1beta2 }
spec:
  group: controlplane.cluster.x-k8s.io
  names: { kind: KubeadmControlPlane, plural: kubeadmcontrolplanes }
  versions: [{ name: v1beta2 }]
