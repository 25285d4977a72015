{{- if eq .Values.mode "service" }}
apiVersion: v1
kind: Service
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
spec:
  # A full disk makes the pod unready, which is just when its metrics are needed.
  publishNotReadyAddresses: true
  selector:
    {{- include "spaces-canary.selector" . | nindent 4 }}
    app.kubernetes.io/component: service
  ports:
    - {name: http, port: 9464, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "spaces-canary.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "spaces-canary.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # In a Prometheus of several clusters, a living canary would otherwise hide a dead one.
      relabelings:
        - {action: replace, targetLabel: canary_cluster, replacement: {{ include "spaces-canary.clusterLabel" . | quote }}}
{{- end }}
{{- end }}
