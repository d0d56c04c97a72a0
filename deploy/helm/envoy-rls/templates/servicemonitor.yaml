{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "envoy-rls.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  endpoints:
    - { port: http, interval: {{ .Values.serviceMonitor.interval | quote }} }
{{- end }}
