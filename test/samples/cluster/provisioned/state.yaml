# The providers have reported, and the Cluster does not say so yet.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: harbour
  namespace: default
  finalizers: [cluster.cluster.x-k8s.io]
spec:
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: DevCluster, name: harbour }
  controlPlaneRef: { apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: harbour }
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
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: harbour
  namespace: default
  labels: { cluster.x-k8s.io/cluster-name: harbour }
  finalizers: [kubeadm.controlplane.cluster.x-k8s.io]
  ownerReferences: [{ apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: harbour }]
status:
  initialization: { controlPlaneInitialized: true }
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
