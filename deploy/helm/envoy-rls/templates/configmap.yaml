{{- if not .Values.existingPolicyConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "envoy-rls.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- if kindIs "string" .Values.policy }}
    {{- .Values.policy | trimPrefix "\ufeff" | replace "\r\n" "\n" | nindent 4 }}
    {{- else }}
    {{- toYaml .Values.policy | nindent 4 }}
    {{- end }}
{{- end }}
