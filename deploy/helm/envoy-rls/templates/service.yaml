apiVersion: v1
kind: Service
metadata: {{- include "envoy-rls.metadata" . | nindent 2 }}
spec:
  selector: {{- include "envoy-rls.selector" . | nindent 4 }}
  ports:
    - { name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc }
    - { name: http, port: 8080, targetPort: http }
---
# Its name resolves to every replica, so Envoy balances and checks each one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "envoy-rls.name" . }}-headless
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envoy-rls.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "envoy-rls.selector" . | nindent 4 }}
  ports:
    - { name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc }
