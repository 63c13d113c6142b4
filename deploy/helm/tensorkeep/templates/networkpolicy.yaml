{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tensorkeep.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tensorkeep.labels" (list . "server") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tensorkeep.selector" (list . "server") | nindent 6 }}
  {{- /* The chart cannot know where a replica's engines are. */}}
  policyTypes: [Ingress{{ if or $policy.egress (not .Values.cluster.enabled) }}, Egress{{ end }}]
  {{- /* The chart's own clients always get in. */}}
  {{- $clients := $policy.clients | default list }}
  {{- range $component, $wanted := dict "backup" .Values.backup.schedule "pull-example" .Values.pullExample.ref }}
  {{- if $wanted }}
  {{- $labels := include "tensorkeep.selector" (list $ $component) | fromYaml }}
  {{- $clients = append $clients (dict "podSelector" (dict "matchLabels" $labels)) }}
  {{- end }}
  {{- end }}
  ingress:
    {{- $http := (include "tensorkeep.http" . | fromYaml).enabled | default false | ternary $policy.clients list }}
    {{- range $port, $peers := dict "7450" $clients "7451" $policy.scrapers "7452" $http }}
    {{- /* A rule with no peers would let everyone in. */}}
    {{- if $peers }}
    - ports:
        - port: {{ $port }}
      from: {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
