# Two faults, each of which is reported.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: edge
  namespace: default
spec:
  autoscaler: { minReplicas: 2 }
  config:
    receivers:
      otlp: { protocols: { udp: {} } }
    exporters:
      debug: {}
    service:
      pipelines:
        traces: { receivers: [otlp], exporters: [debug] }
