{{- if include "spaces-canary.hasDeployment" . }}
{{- $args := list "serve" "--listen" (include "spaces-canary.listen" .) "--json" }}
{{- $localOnly := list }}
{{- range list "page" "metrics" }}
  {{- if not (has . (include "spaces-canary.exposed" $ | fromJsonArray)) }}{{ $localOnly = append $localOnly . }}{{ end }}
{{- end }}
{{- with $localOnly }}{{ $args = concat $args (list "--local-only" (join "," .)) }}{{ end }}
{{- if eq .Values.mode "cronjob" }}
  {{- $args = list "watch" "--json" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
spec:
  # Two at once would count each user's start twice.
  replicas: 1
  strategy: {type: Recreate}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      {{- include "spaces-canary.selector" . | nindent 6 }}
      # In both modes, since an upgrade cannot change a selector.
      app.kubernetes.io/component: service
  template:
    {{- include "spaces-canary.pod" (dict "root" . "identity" "spaces-canary" "component" "service" "args" $args) | nindent 4 }}
{{- end }}
