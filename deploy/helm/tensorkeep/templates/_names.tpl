{{- define "tensorkeep.name" -}}
{{- $release := .Release.Name -}}
{{- .Values.fullnameOverride | default (ternary $release (print $release "-tensorkeep") (contains "tensorkeep" $release)) -}}
{{- end -}}

{{- define "tensorkeep.address" -}}
{{- printf "%s.%s.svc:%d" (include "tensorkeep.name" .) .Release.Namespace (int .Values.service.port) -}}
{{- end -}}

{{/* Takes the root and a component's name. Selectors are immutable, so these hold no version. */}}
{{- define "tensorkeep.selector" -}}
app.kubernetes.io/name: tensorkeep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes the same. */}}
{{- define "tensorkeep.labels" -}}
{{- $root := first . -}}
{{ include "tensorkeep.selector" . }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{- /* The values under http, which `helm upgrade --reuse-values` may leave out. */}}
{{- define "tensorkeep.http" -}}
{{- .Values.http | default (dict "ingress" dict) | toYaml -}}
{{- end -}}
