# Cluster RBAC with all three owner labels is removed. That of a namesake elsewhere stays.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: beacon.v1
  namespace: default
  annotations: { olm.operatorGroup: group, olm.operatorNamespace: default, olm.targetNamespaces: default }
  finalizers: [operators.coreos.com/csv-cleanup]
  deletionTimestamp: "2026-01-01T12:00:00Z"
spec:
  displayName: Beacon
  installModes: [{ type: OwnNamespace, supported: true }]
  install:
    strategy: deployment
    spec:
      deployments:
        - name: beacon
          spec:
            selector: { matchLabels: { app: beacon } }
            template:
              metadata: { labels: { app: beacon } }
              spec: { containers: [{ name: manager, image: "example.invalid/beacon:1" }] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: beacon
  labels: { olm.owner: beacon.v1, olm.owner.namespace: default, olm.owner.kind: ClusterServiceVersion }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: beacon
  labels: { olm.owner: beacon.v1, olm.owner.namespace: default, olm.owner.kind: ClusterServiceVersion }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: beacon }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: namesake
  labels: { olm.owner: beacon.v1, olm.owner.namespace: elsewhere, olm.owner.kind: ClusterServiceVersion }
