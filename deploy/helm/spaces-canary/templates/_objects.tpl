{{/* The parts that several objects share. */}}

{{- define "spaces-canary.selector" -}}
app.kubernetes.io/name: spaces-canary
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spaces-canary.labels" -}}
{{ include "spaces-canary.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "spaces-canary.image" -}}
{{- required "set image.repository to where you pushed the image that deploy/image/build.sh builds" .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}{{ end -}}
{{- end }}

{{/* A pod template. Takes root, component and args, and `identity`: the name of its ServiceAccount and its ConfigMap. */}}
{{- define "spaces-canary.pod" -}}
{{- $values := .root.Values -}}
{{- $staysUp := eq .component "service" -}}
{{- $claim := and $staysUp (include "spaces-canary.claim" .root) -}}
{{- $labels := include "spaces-canary.labels" .root | fromYaml -}}
metadata:
  labels:
    {{- merge (dict "app.kubernetes.io/component" .component) $labels $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (print (include "spaces-canary.config" .root) (include "spaces-canary.plans" .root) (toJson $values.serviceAccount) | sha256sum)) $values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ .identity }}
  restartPolicy: {{ ternary "Always" "Never" $staysUp }}
  terminationGracePeriodSeconds: {{ include "spaces-canary.graceSeconds" .root }}
  enableServiceLinks: false # they would be named SPACES_CANARY_*, like the program's own variables
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := pick $values "imagePullSecrets" "affinity" "nodeSelector" "tolerations" "priorityClassName" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  containers:
    - name: canary
      image: {{ include "spaces-canary.image" .root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ concat .args (list "--config" "/etc/spaces-canary/config.toml" "--log-format" "json") | toJson }}
      env:
        # With these two, a command in `kubectl exec` finds the config and the journal.
        - {name: SPACES_CANARY_CONFIG, value: /etc/spaces-canary/config.toml}
        - {name: XDG_STATE_HOME, value: /var/lib/spaces-canary}
        # Never fall back to the node's IAM role.
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
        {{- range include "spaces-canary.extraEnv" .root | fromJsonArray }}
        - {{ toJson . }}
        {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson $values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/spaces-canary, readOnly: true}
        - {name: state, mountPath: /var/lib/spaces-canary}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      {{- if eq (first .args) "serve" }}
      ports:
        - {name: http, containerPort: {{ include "spaces-canary.listen" .root | splitList ":" | last }}}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 30
        timeoutSeconds: 5
      {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ .identity }}}
    - name: state
      {{- if $claim }}
      persistentVolumeClaim: {claimName: {{ quote $claim }}}
      {{- else }}
      emptyDir: {}
      {{- end }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{/*
Binds `rules` to the ServiceAccount `identity` in each of `namespaces`, where "" is the whole cluster.
Takes root, purpose and optional annotations too. The name holds the release's namespace, so that two releases do not collide.
*/}}
{{- define "spaces-canary.grant" -}}
{{- $name := printf "spaces-canary:%s:%s" .root.Release.Namespace .purpose -}}
{{- range $namespace := .namespaces }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range $kind := list $role (print $role "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "spaces-canary.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if eq $kind $role }}
rules: {{- toYaml $.rules | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.identity }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
