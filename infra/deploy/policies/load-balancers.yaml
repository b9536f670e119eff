# A release's LoadBalancer Services go before the workloads that serve or finalize them, and those before their
# credentials.
#
# The release is everything in one namespace with the same app.kubernetes.io/instance label. Give it a ConfigMap with
# that label and teardown.unmoor.dev/load-balancers=true. Deleting the ConfigMap deletes the kinds listed here.
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: load-balancers
spec:
  target:
    apiVersion: v1
    kind: ConfigMap
    selector:
      matchLabels: { teardown.unmoor.dev/load-balancers: "true" }
  stages:
    - name: load-balancers
      deadlineSeconds: 900
      delete:
        - apiVersion: v1
          kind: Service
          selector: &release
            matchLabels: { app.kubernetes.io/instance: "${object.metadata.labels['app.kubernetes.io/instance']}" }
          where: member.spec.type == 'LoadBalancer'
    - name: workloads
      delete:
        - { apiVersion: apps/v1, kind: Deployment, selector: *release }
        - { apiVersion: apps/v1, kind: DaemonSet, selector: *release }
        - { apiVersion: apps/v1, kind: StatefulSet, selector: *release }
        - { apiVersion: apps/v1, kind: ReplicaSet, selector: *release }
        # A controller that is not deleted here would make its Pods again, and the stage would never end.
        - apiVersion: v1
          kind: Pod
          selector: *release
          where: >-
            member.metadata.?ownerReferences.orValue([]).all(owner,
            !owner.?controller.orValue(false) || owner.apiVersion == 'apps/v1')
    - name: credentials
      delete:
        - { apiVersion: v1, kind: Secret, selector: *release }
        - { apiVersion: v1, kind: ServiceAccount, selector: *release }
