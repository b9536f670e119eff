# The new version takes the Deployment over in place.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: beacon.v2
  namespace: default
  annotations: { olm.operatorGroup: group, olm.operatorNamespace: default, olm.targetNamespaces: default }
  finalizers: [operators.coreos.com/csv-cleanup]
spec:
  displayName: Beacon
  replaces: beacon.v1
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
              spec: { containers: [{ name: manager, image: "example.invalid/beacon:2" }] }
status: { phase: InstallReady, reason: AllRequirementsMet }
---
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
status: { phase: Replacing, reason: BeingReplaced }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: beacon
  namespace: default
  ownerReferences: [{ apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, name: beacon.v1 }]
spec:
  selector: { matchLabels: { app: beacon } }
  template:
    metadata: { labels: { app: beacon } }
    spec: { containers: [{ name: manager, image: "example.invalid/beacon:1" }] }
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: { name: group, namespace: default }
spec: { targetNamespaces: [default] }
