{{- /* What the schema cannot explain. All problems are told at once. */ -}}
{{- $auth := .Values.auth -}}
{{- $problems := list -}}

{{- if not .Values.image.repository -}}
{{- $problems = append $problems "Set image.repository to where you pushed the image that the Dockerfile builds." -}}
{{- end -}}

{{- if not (or $auth.tokensSecret $auth.clientCaSecret $auth.allowUnauthenticated) -}}
{{- $problems = append $problems "Whoever reaches the server could read and delete everything. Set auth.tokensSecret or auth.clientCaSecret, or else auth.allowUnauthenticated=true." -}}
{{- end -}}

{{- if and (or $auth.clientCaSecret .Values.tls.caSecret) (not .Values.tls.secret) -}}
{{- $problems = append $problems "auth.clientCaSecret and tls.caSecret need tls.secret, the server's own certificate." -}}
{{- end -}}

{{- /* A pod's revision label is this name and 11 more characters, within 63. */ -}}
{{- $name := include "tensorkeep.name" . -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$" $name) -}}
{{- $problems = append $problems (printf "%q cannot name a Service and a StatefulSet. Set fullnameOverride to at most 52 lowercase letters, digits and dashes, with a letter first." $name) -}}
{{- end -}}

{{- range keys (include "tensorkeep.selector" (list . "server") | fromYaml) | sortAlpha -}}
{{- if hasKey ($.Values.podLabels | default dict) . -}}
{{- $problems = append $problems (printf "podLabels cannot set %s, by which the Service finds the pod." .) -}}
{{- end -}}
{{- end -}}

{{- with include "tensorkeep.http" . | fromYaml -}}
{{- if and .ingress.host (not .enabled) -}}
{{- $problems = append $problems "Set http.enabled=true, or the Ingress would lead nowhere." -}}
{{- end -}}
{{- if and .enabled (eq (int .port) (int $.Values.service.port)) -}}
{{- $problems = append $problems "http.port and service.port must differ." -}}
{{- end -}}
{{- end -}}

{{- if and .Values.gpu.claimTemplate (not .Values.gpu.count) -}}
{{- $problems = append $problems "Set gpu.count to the number of GPUs in gpu.claimTemplate, since each takes memory of the host." -}}
{{- end -}}

{{- if and .Values.backup.schedule (not .Values.backup.claim) -}}
{{- $problems = append $problems "Set backup.claim to the PersistentVolumeClaim that takes the backup." -}}
{{- end -}}

{{- range $client, $wanted := dict "backup" .Values.backup.schedule "pullExample" .Values.pullExample.ref -}}
{{- $values := get $.Values $client -}}
{{- if and $wanted $auth.tokensSecret (not $values.tokenSecret) -}}
{{- $problems = append $problems (printf "Set %s.tokenSecret, since the server asks for a token." $client) -}}
{{- end -}}
{{- if and $wanted $values.tokenSecret (not (or $.Values.tls.secret $.Values.tls.plaintext)) -}}
{{- $problems = append $problems (printf "%s.tokenSecret would cross the network in the clear. Set tls.secret, or else tls.plaintext=true." $client) -}}
{{- end -}}
{{- if and $wanted $auth.clientCaSecret (not $values.certSecret) -}}
{{- $problems = append $problems (printf "Set %s.certSecret, since the server asks for a certificate." $client) -}}
{{- end -}}
{{- end -}}

{{- with .Values.cluster -}}
{{- if and .enabled (not (and .catalog.secret .packs)) -}}
{{- $problems = append $problems "Set cluster.catalog.secret and cluster.packs." -}}
{{- else if and (not .enabled) (or .catalog.secret .packs) -}}
{{- $problems = append $problems "Set cluster.enabled=true, or the server would keep everything on a volume of its own." -}}
{{- end -}}
{{- if and .enabled (or $.Values.backup.schedule $.Values.persistence.existingClaim) -}}
{{- $problems = append $problems "Replicas have no volume, so backup.schedule and persistence.existingClaim do not apply. Back up the database and the bucket." -}}
{{- end -}}
{{- if and .autoscaling.maxReplicas (gt (int .replicas) (int .autoscaling.maxReplicas)) -}}
{{- $problems = append $problems "cluster.replicas is above cluster.autoscaling.maxReplicas." -}}
{{- end -}}
{{- end -}}

{{- with $problems }}{{ fail (print "\n" (join "\n" .)) }}{{ end -}}
