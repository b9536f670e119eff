{{- /*
Before Helm deletes anything, Jobs stop the watcher and take every finalizer and hold off. Each runs under a function's
own account, which can reach whatever that function has written to, even by rights that did not come from this chart.

"helm template" prints hooks among the other objects, and whoever applied its output would run these at once. So they are
left out unless Helm sees a cluster.
*/}}
{{- if lookup "v1" "Namespace" "" "default" }}
{{- $plan := include "unmoor.plan" . | fromJson }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $watcher := "unmoor-watcher" }}
{{- $functionsOf := dict }}
{{- if eq $plan.target "single" }}
  {{- $watcher = "unmoor" }}
  {{- $functionsOf = dict "unmoor" (keys $plan.functions | sortAlpha) }}
{{- else }}
  {{- range keys $plan.functions }}{{ $_ := set $functionsOf . (list .) }}{{ end }}
{{- end }}

{{- range $kind := list "ClusterRole" "Role" }}
{{- $metadata := dict "name" (print "unmoor-uninstall:" $plan.namespace) "annotations" $hook }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $plan.namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- if eq $kind "Role" }}
  - { apiGroups: [apps], resources: [deployments], resourceNames: [{{ $watcher }}], verbs: [get] }
  - { apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ $watcher }}], verbs: [patch] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  {{- else }}
  {{- /* These are the kinds of witnesses, which not every function may otherwise list. */}}
  - { apiGroups: [""], resources: [configmaps], verbs: [list] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [list] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) $metadata | toYaml | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }} }
subjects:
  {{- range $account, $_ := $functionsOf }}
  - { kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $plan.namespace }} }
  {{- end }}
{{- end }}

{{- range $account, $names := $functionsOf }}
{{- $modules := include "unmoor.modules" (list $plan $names) | fromJsonArray }}
{{- $args := concat (list "uninstall") $modules (list "--yes" (printf "--stop=%s/%s" $plan.namespace $watcher)) }}
{{- $template := include "unmoor.podTemplate" (dict "plan" $plan "part" $account "args" $args) | fromYaml }}
{{- /* With unmoor's own labels, a Service would select these Pods, and the Job would wait for its own to stop. */}}
{{- $_ := set $template.metadata.labels "app.kubernetes.io/name" "unmoor-uninstall" }}
{{- $_ := set $template.metadata.annotations "prometheus.io/scrape" "false" }}
{{- $_ := set $template.spec "restartPolicy" "Never" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ print "uninstall-" $account | trunc 63 | trimSuffix "-" }}
  namespace: {{ quote $plan.namespace }}
  labels: { app.kubernetes.io/name: unmoor-uninstall }
  annotations: {{ merge (dict "helm.sh/hook-weight" "2") $hook | toJson }}
spec:
  backoffLimit: 2
  {{- /* A Job whose Pod cannot start outlives the uninstall, and must not release everything days later. */}}
  activeDeadlineSeconds: 900
  template: {{- toYaml $template | nindent 4 }}
{{- end }}
{{- end }}
