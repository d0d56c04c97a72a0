{{- $drain := int .Values.drain.seconds }}
{{- $drainStreams := int .Values.drain.streamsSeconds }}
{{- /* After both, the last calls get 5 s, and what the store is owed 15 s. */}}
{{- $finish := 20 -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "envoy-rls.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  # Envoy must have found a new pod in DNS before an old one goes.
  minReadySeconds: 15
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "envoy-rls.labels" . | nindent 8 }}
        # The generated clusters call the pods directly, outside the mesh's mutual TLS.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $drain $drainStreams $finish }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "envoy-rls.selector" . | nindent 14 }}
      containers:
        - name: envoy-rls
          image: {{ printf "%s:%s" .Values.image.repository (toString (default .Chart.AppVersion .Values.image.tag)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- $serve := list "serve" (printf "--drain=%ds" $drain) (printf "--drain-streams=%ds" $drainStreams) }}
          args: {{ concat $serve .Values.extraArgs | toJson }}
          # As environment, so that `kubectl exec ... /envoy-rls inspect` needs no flags.
          env:
            - { name: ENVOY_RLS_POLICY, value: /etc/envoy-rls }
            - { name: ENVOY_RLS_KEY_SECRET_FILE, value: {{ printf "/run/secrets/envoy-rls/%s" .Values.secret.keySecretKey | quote }} }
            {{- $storeSecret := printf "/run/secrets/envoy-rls/%s" .Values.secret.storeKey | quote }}
            {{- if .Values.rest.url }}
            {{- $_ := required "rest.url needs secret.storeKey" .Values.secret.storeKey }}
            - { name: ENVOY_RLS_REDIS_REST_URL, value: {{ .Values.rest.url | quote }} }
            - { name: ENVOY_RLS_REDIS_REST_TOKEN_FILE, value: {{ $storeSecret }} }
            {{- else }}
            - { name: ENVOY_RLS_REDIS_URL, value: {{ .Values.redis.url | quote }} }
            - { name: ENVOY_RLS_REDIS_MODE, value: {{ .Values.redis.mode | quote }} }
            {{- if .Values.secret.storeKey }}
            - { name: ENVOY_RLS_REDIS_PASSWORD_FILE, value: {{ $storeSecret }} }
            {{- end }}
            {{- end }}
            {{- if .Values.redis.tlsSecret }}
            - { name: ENVOY_RLS_REDIS_TLS_CA, value: /run/secrets/redis/ca.crt }
            {{- end }}
            {{- if .Values.redis.clientCertificate }}
            - { name: ENVOY_RLS_REDIS_TLS_CERT, value: /run/secrets/redis/tls.crt }
            - { name: ENVOY_RLS_REDIS_TLS_KEY, value: /run/secrets/redis/tls.key }
            {{- end }}
            {{- if .Values.grpc.tlsSecret }}
            - { name: ENVOY_RLS_GRPC_TLS_CERT, value: /run/secrets/grpc/tls.crt }
            - { name: ENVOY_RLS_GRPC_TLS_KEY, value: /run/secrets/grpc/tls.key }
            {{- end }}
            {{- if .Values.grpc.requireClientCertificate }}
            - { name: ENVOY_RLS_GRPC_TLS_CA, value: /run/secrets/grpc/ca.crt }
            {{- end }}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: { resource: limits.memory, divisor: "1" }
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: grpc, containerPort: 8081 }
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/envoy-rls, readOnly: true }
            - { name: secret, mountPath: /run/secrets/envoy-rls, readOnly: true }
            {{- range $name := list "redis" "grpc" }}
            {{- if (index $.Values $name).tlsSecret }}
            - { name: {{ $name }}, mountPath: /run/secrets/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        - name: policy
          configMap: { name: {{ default (include "envoy-rls.name" .) .Values.existingPolicyConfigMap | quote }} }
        - name: secret
          secret: { secretName: {{ .Values.secret.name | quote }} }
        {{- range $name := list "redis" "grpc" }}
        {{- with (index $.Values $name).tlsSecret }}
        - name: {{ $name }}
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- end }}
