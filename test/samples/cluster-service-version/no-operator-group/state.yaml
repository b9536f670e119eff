# The namespace has no OperatorGroup, so the CSV fails.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: beacon.v1
  namespace: default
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
