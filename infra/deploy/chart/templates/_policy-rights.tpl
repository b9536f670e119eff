{{/* The rules that the policies need, as "function" and "watcher". This is shared/engine/rights.ts for a policy. */}}
{{- define "unmoor.policyRules" }}
  {{- $plan := . }}
  {{- $function := list }}
  {{- $watcher := list }}
  {{- range .policies }}
    {{- $allowed := .spec.allowedKinds }}
    {{- $target := include "unmoor.resources" (list $plan .spec.target nil) | fromJsonArray | first }}
    {{- /* Only a cluster knows the scope of another project's kind, so both of these may hold. */}}
    {{- $mayBeNamespaced := dig "namespaced" true $target }}
    {{- $mayBeClusterScoped := not (dig "namespaced" false $target) }}
    {{- $uses := list (list .spec.target ($mayBeNamespaced | ternary "get list patch delete" "get list patch")) }}
    {{- range $stage := .spec.stages }}
      {{- if .job }}{{ $uses = append $uses (list (dict "apiGroup" "batch" "kind" "Job") "get list patch delete create") }}{{ end }}
      {{- range .delete }}{{ $uses = append $uses (list . "get list patch delete") }}{{ end }}
      {{- range .wait }}{{ $uses = append $uses (list . (empty $stage.earlyDelete | ternary "get list" "get list patch delete")) }}{{ end }}
      {{- range concat (.delete | default list) (.wait | default list) }}
        {{- if hasKey . "namespaceSelector" }}{{ $uses = append $uses (list (dict "kind" "Namespace") "get list") }}{{ end }}
        {{- range include "unmoor.resources" (list $plan . $allowed) | fromJsonArray }}
          {{- if and $stage.earlyDelete (has .group (list "apps" "batch")) }}
            {{- range list (dict "apiGroup" "apps" "kind" "ReplicaSet") (dict "kind" "Pod") }}
              {{- $uses = append $uses (list . "get list patch delete") }}
            {{- end }}
          {{- end }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- range .spec.needs }}{{ $uses = append $uses (list . "get list patch") }}{{ end }}

    {{- range $use := $uses }}
      {{- range include "unmoor.resources" (list $plan (first $use) $allowed) | fromJsonArray }}
        {{- $function = append $function (include "unmoor.rule" (list .group .plural (last $use)) | fromJson) }}
        {{- $watcher = append $watcher (include "unmoor.rule" (list .group .plural "list watch") | fromJson) }}
      {{- end }}
    {{- end }}
    {{- $function = append $function (include "unmoor.rule" (list $target.group (print $target.plural "/finalizers") "update") | fromJson) }}
    {{- /* The witness is a ConfigMap or a ClusterRole, by the target's scope. */}}
    {{- if $mayBeNamespaced }}
      {{- $function = append $function (include "unmoor.rule" (list "" "configmaps" "get list create patch delete") | fromJson) }}
    {{- end }}
    {{- if $mayBeClusterScoped }}
      {{- $function = append $function (include "unmoor.rule" (list "rbac.authorization.k8s.io" "clusterroles" "get list create patch delete") | fromJson) }}
    {{- end }}
  {{- end }}
  {{- toJson (dict "function" $function "watcher" $watcher) }}
{{- end }}

{{/* The same for orders, after usesIn in shared/engine/hooks/declared.ts. It takes the plan and a list of orders. */}}
{{- define "unmoor.orderRules" }}
  {{- $plan := first . }}
  {{- $uses := list }}
  {{- range last . }}
    {{- range $index, $stage := .spec.stages }}
      {{- range .members }}
        {{- $dependents := (include "unmoor.resources" (list $plan . nil) | fromJsonArray | first).dependents }}
        {{- $uses = append $uses (list . (or $index $dependents | empty | ternary "get list" "get list patch delete")) }}
        {{- range $dependents }}{{ $uses = append $uses (list . "get list patch delete") }}{{ end }}
        {{- if .namespaceSelector | default dict | values | compact }}
          {{- $uses = append $uses (list (dict "kind" "Namespace") "get list") }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- $function := list }}
  {{- $watcher := list }}
  {{- range $use := $uses }}
    {{- range include "unmoor.resources" (list $plan (first $use) nil) | fromJsonArray }}
      {{- $function = append $function (include "unmoor.rule" (list .group .plural (last $use)) | fromJson) }}
      {{- $watcher = append $watcher (include "unmoor.rule" (list .group .plural "list watch") | fromJson) }}
    {{- end }}
  {{- end }}
  {{- toJson (dict "function" $function "watcher" $watcher) }}
{{- end }}

{{/* Takes a group, a resource, and verbs with spaces between them. */}}
{{- define "unmoor.rule" }}
  {{- toJson (dict "apiGroups" (list (index . 0)) "resources" (list (index . 1)) "verbs" (splitList " " (index . 2))) }}
{{- end }}

{{/* The resources that a policy's kind may turn out to be. It takes the plan, that kind and the policy's allowedKinds. */}}
{{- define "unmoor.resources" }}
  {{- $plan := index . 0 }}
  {{- $spec := index . 1 }}
  {{- $allowedKinds := index . 2 }}
  {{- $groupText := $spec.apiVersion | default $spec.apiGroup | default "" }}
  {{- $group := $spec.apiGroup | default (regexReplaceAll "/?[^/]*$" $groupText "") }}
  {{- $kinds := list (dict "apiGroup" $group "kind" $spec.kind) }}
  {{- if or (contains "${" $groupText) (contains "${" $spec.kind) }}
    {{- $anyGroup := contains "${" $groupText }}
    {{- $kinds = list }}
    {{- range $allowedKinds }}
      {{- if or $anyGroup (eq .apiGroup $group) }}{{ $kinds = append $kinds . }}{{ end }}
    {{- end }}
    {{- if and (not $kinds) (or $anyGroup (not $group)) }}
      {{- fail (printf "a policy computes the kind %q; list the kinds that it may give in spec.allowedKinds" $spec.kind) }}
    {{- end }}
    {{- $kinds = $kinds | default (list (dict "apiGroup" $group)) }}
  {{- end }}

  {{- $resources := list }}
  {{- range $kinds }}
    {{- $resource := dict "plural" "*" }}
    {{- if .kind }}
      {{- $key := list .kind .apiGroup | compact | join "." }}
      {{- $known := get $plan.facts.kinds $key }}
      {{- range $plan.functions }}{{ $known = $known | default (get (.kinds | default dict) $key) }}{{ end }}
      {{- $resource = $known | default (dict "plural" (include "unmoor.plural" .kind)) | deepCopy }}
      {{- with get $plan.plurals $key }}{{ $_ := set $resource "plural" . }}{{ end }}
    {{- end }}
    {{- $resources = append $resources (set $resource "group" .apiGroup) }}
  {{- end }}
  {{- toJson $resources }}
{{- end }}

{{- define "unmoor.plural" }}
  {{- $singular := lower . }}
  {{- if regexMatch "(s|x|z|ch|sh)$" $singular }}{{ $singular }}es
  {{- else if regexMatch "[^aeiou]y$" $singular }}{{ trimSuffix "y" $singular }}ies
  {{- else }}{{ $singular }}s
  {{- end }}
{{- end }}
