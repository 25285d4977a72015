apiVersion: v1
kind: ConfigMap
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
  {{- with concat (include "spaces-canary.pools" . | fromJsonArray) (include "spaces-canary.droppedPools" . | fromJson | keys | sortAlpha) }}
  # So that the next upgrade can give back a pool whose plan it drops, or that this one fails to give back.
  annotations: {spaces-canary/pools: {{ join "," . | quote }}}
  {{- end }}
data:
  config.toml: | {{- include "spaces-canary.config" . | nindent 4 }}
  {{- range $file, $text := include "spaces-canary.plans" . | fromJson }}
  {{ $file }}: {{ quote $text }}
  {{- end }}
{{- range list "outbox" "evidence" }}
---
# No `data`: the canary owns it, so an upgrade leaves it alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spaces-canary-{{ . }}
  namespace: {{ include "spaces-canary.stateNamespace" $ | quote }}
  labels:
    {{- include "spaces-canary.labels" $ | nindent 4 }}
    spaces-canary/state: {{ . }}
{{- end }}
