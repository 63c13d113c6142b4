{{- $name := include "tensorkeep.name" . -}}
{{- $server := list . "server" -}}
{{- $auth := .Values.auth -}}
{{- $host := .Values.ipv6 | default false | ternary "[::]" "0.0.0.0" -}}
{{- $cluster := .Values.cluster -}}
{{- $http := include "tensorkeep.http" . | fromYaml -}}
{{- /* A recovery is the server's own pod, run once in its place. */ -}}
{{- $recover := .Values.recover | default false -}}
{{- $claim := .Values.persistence.existingClaim | default (ternary (print "data-" $name "-0") "" $recover) -}}
apiVersion: {{ $recover | ternary "batch/v1" "apps/v1" }}
kind: {{ $recover | ternary "Job" ($cluster.enabled | ternary "Deployment" "StatefulSet") }}
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tensorkeep.labels" $server | nindent 4 }}
spec:
  {{- if $recover }}
  # It also fails if something was lost, which a second run would not mend.
  backoffLimit: 0
  {{- else if $cluster.enabled }}
  {{- if not $cluster.autoscaling.maxReplicas }}
  replicas: {{ $cluster.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- if .Values.gpu.count }}
    # A new replica may find no GPU until an old one has stopped.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ $cluster.maxUnavailable }}}
    {{- else }}
    # A new replica is ready before an old one drains.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  minReadySeconds: 10
  {{- else }}
  # A second server would have a store of its own.
  replicas: 1
  serviceName: {{ $name }}-headless
  # With OrderedReady, a pod that never became ready would block its own fix.
  podManagementPolicy: Parallel
  {{- end }}
  {{- if not $recover }}
  selector:
    matchLabels: {{- include "tensorkeep.selector" $server | nindent 6 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "tensorkeep.selector" $server | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "tensorkeep.pod" . | nindent 6 }}
      {{- if $recover }}
      restartPolicy: Never
      {{- end }}
      # The drain, and then time to seal packs and close the catalog.
      terminationGracePeriodSeconds: {{ add (include "tensorkeep.seconds" .Values.server.drainTimeout) 15 }}
      {{- range $key, $value := pick .Values "nodeSelector" "affinity" "tolerations" "priorityClassName" "runtimeClassName" "serviceAccountName" }}
      {{- if $value }}{{ toYaml (dict $key $value) | nindent 6 }}{{ end }}
      {{- end }}
      {{- if $cluster.enabled }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tensorkeep.selector" $server | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- with .Values.gpu.claimTemplate }}
      # Containers can share a claim of their pod, but not a device plugin's GPU.
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: {{ quote . }}}
      {{- end }}
      containers:
        - name: server
          {{- include "tensorkeep.container" . | nindent 10 }}
          command: [tensorkeep-server]
          args:
            - --data-dir=/var/lib/tensorkeep
            {{- if $recover }}
            - --recover
            {{- end }}
            - --listen={{ $host }}:7450
            - --metrics-listen={{ $host }}:7451
            {{- if $http.enabled }}
            {{- $service := print $name "." .Release.Namespace }}
            - --http-listen={{ $host }}:7452
            - --http-hosts={{ list $service (print $service ".svc") (print $service ".svc.cluster.local") $http.ingress.host | compact | join "," }}
            {{- end }}
            {{- if $auth.tokensSecret }}
            - --tokens=/etc/tensorkeep/tokens.json
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/tensorkeep/tls.crt
            - --tls-key=/etc/tensorkeep/tls.key
            {{- end }}
            {{- if $auth.clientCaSecret }}
            - --tls-client-ca=/etc/tensorkeep/ca.crt
            {{- end }}
            {{- if $auth.allowUnauthenticated }}
            - --allow-unauthenticated
            {{- end }}
            {{- if $auth.trustGpuReaders }}
            - --trust-gpu-readers
            {{- end }}
            {{- range $key, $value := .Values.server }}
            - --{{ kebabcase $key }}={{ include "tensorkeep.text" $value }}
            {{- end }}
            {{- if $cluster.enabled }}
            {{- include "tensorkeep.engineFlags" $cluster | nindent 12 }}
          {{- with $cluster.s3.secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- end }}
          {{- if or $cluster.enabled .Values.extraEnv }}
          env:
            {{- if $cluster.enabled }}{{ include "tensorkeep.engineEnv" $cluster | nindent 12 }}{{ end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 7450}
            - {name: metrics, containerPort: 7451}
            {{- if $http.enabled }}
            - {name: http, containerPort: 7452}
            {{- end }}
          {{- if not $recover }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div (add1 .Values.startupTimeoutSeconds) 2 }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources: {{- include "tensorkeep.resources" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/tensorkeep}
            - {name: secrets, mountPath: /etc/tensorkeep, readOnly: true}
            {{- if and $cluster.enabled $cluster.caSecret }}
            - {name: engine-ca, mountPath: /etc/tensorkeep-engines, readOnly: true}
            {{- end }}
        {{- if and .Values.sidecars (not $recover) }}{{ toYaml .Values.sidecars | nindent 8 }}{{ end }}
      volumes:
        {{- include "tensorkeep.secrets" (list (list $auth.tokensSecret "tokens.json") (list .Values.tls.secret "tls.crt" "tls.key") (list $auth.clientCaSecret "ca.crt")) | nindent 8 }}
        {{- if $cluster.enabled }}
        {{- include "tensorkeep.engineVolumes" . | nindent 8 }}
        {{- else if $claim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ quote $claim }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if not (or $cluster.enabled $claim) }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.persistence.storageClass }}
        storageClassName: {{ quote .Values.persistence.storageClass }}
        {{- end }}
        resources:
          requests:
            storage: {{ include "tensorkeep.text" .Values.persistence.size | quote }}
  {{- end }}
