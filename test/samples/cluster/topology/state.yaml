# A Cluster made from a ClusterClass, which is reported and left alone.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: harbour
  namespace: default
spec:
  topology: { classRef: { name: small }, version: v1.34.0 }
