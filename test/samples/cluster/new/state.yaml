# A Cluster and its parts, just created. Nothing is linked yet.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: harbour
  namespace: default
spec:
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: DevCluster, name: harbour }
  controlPlaneRef: { apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: harbour }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevCluster
metadata:
  name: harbour
  namespace: default
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: harbour
  namespace: default
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers
  namespace: default
spec: { clusterName: harbour }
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
