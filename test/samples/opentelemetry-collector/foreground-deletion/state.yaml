# The garbage collector has taken the children already. None is made again.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: edge
  namespace: default
  finalizers: [foregroundDeletion]
  deletionTimestamp: "2026-01-01T12:00:00Z"
spec:
  config:
    receivers:
      otlp: { protocols: { grpc: {} } }
    exporters:
      debug: {}
    service:
      pipelines:
        traces: { receivers: [otlp], exporters: [debug] }
