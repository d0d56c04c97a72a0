{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "envoy-rls.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* To Kubernetes an empty from means everyone, so such a rule is left out. */}}
    {{- with .Values.networkPolicy.grpcFrom }}
    - ports: [{ port: grpc }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .Values.networkPolicy.httpFrom }}
    - ports: [{ port: http }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
