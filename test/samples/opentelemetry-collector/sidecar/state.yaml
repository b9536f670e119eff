# Sidecar injection is not implemented, which is reported on the collector.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: edge
  namespace: default
spec:
  mode: sidecar
  config:
    receivers:
      otlp: { protocols: { grpc: {} } }
    exporters:
      debug: {}
    service:
      pipelines:
        traces: { receivers: [otlp], exporters: [debug] }
