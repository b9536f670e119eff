# Deleted with upstream's finalizer on it, and a ClusterRole that upstream made.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: edge
  namespace: default
  finalizers: [opentelemetrycollector.opentelemetry.io/finalizer]
  deletionTimestamp: "2026-01-01T12:00:00Z"
spec:
  config:
    receivers:
      k8s_events: {}
    exporters:
      debug: {}
    service:
      pipelines:
        traces: { receivers: [k8s_events], exporters: [debug] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edge-default-cluster-role
  labels:
    app.kubernetes.io/managed-by: opentelemetry-operator
    app.kubernetes.io/instance: default.edge
    app.kubernetes.io/part-of: opentelemetry
    app.kubernetes.io/component: opentelemetry-collector
rules:
  - { apiGroups: [""], resources: [events], verbs: [get, list, watch] }
