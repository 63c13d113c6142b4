{{- $name := include "tensorkeep.name" . -}}
{{- $server := list . "server" -}}
{{- $http := include "tensorkeep.http" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tensorkeep.labels" $server | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tensorkeep.selector" $server | nindent 4 }}
  ports:
    # Service meshes take the protocol from the name, and cannot read TLS.
    - name: {{ empty .Values.tls.secret | ternary "grpc" "tls" }}
      port: {{ int .Values.service.port }}
      targetPort: grpc
    {{- if $http.enabled }}
    - name: {{ empty .Values.tls.secret | ternary "http" "https" }}
      port: {{ int $http.port }}
      targetPort: http
    {{- end }}
---
# Apart from the other, so that a load balancer never exposes the metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-headless
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tensorkeep.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tensorkeep.selector" $server | nindent 4 }}
  ports:
    - {name: metrics, port: 7451, targetPort: metrics}
