# Its successor has succeeded, so the old version deletes itself.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: beacon.v1
  namespace: default
  annotations: { olm.operatorGroup: group, olm.operatorNamespace: default, olm.targetNamespaces: default }
  finalizers: [operators.coreos.com/csv-cleanup]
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
status: { phase: Deleting, reason: Replaced }
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: { name: group, namespace: default }
spec: { targetNamespaces: [default] }
