# A collector, just created.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: edge
  namespace: default
spec:
  config:
    receivers:
      otlp: { protocols: { grpc: {} } }
    exporters:
      debug: {}
    service:
      pipelines:
        traces: { receivers: [otlp], exporters: [debug] }
