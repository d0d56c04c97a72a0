apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "envoy-rls.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
