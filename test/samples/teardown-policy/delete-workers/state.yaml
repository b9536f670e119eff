# A release has been deleted. Its workers go, and its database stays until they are absent.
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: shops}
spec:
  target: {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {role: release}}}
  stages:
    - name: workers
      delete:
        - {apiVersion: apps/v1, kind: Deployment, selector: {matchLabels: {app: "${object.metadata.name}"}}}
    - name: database
      delete:
        - {apiVersion: apps/v1, kind: StatefulSet, name: "${object.metadata.name}-db"}
  needs:
    - {apiVersion: v1, kind: Secret, name: "${object.metadata.name}-credentials"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
  namespace: default
  labels: { role: release }
  finalizers: [unmoor.dev/teardown-policy.shops]
  deletionTimestamp: "2026-01-01T12:00:00Z"
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: default, labels: { app: shop } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: shop-db, namespace: default }
---
apiVersion: v1
kind: Secret
metadata: { name: shop-credentials, namespace: default }
