{{- define "envoy-rls.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name | trunc 54 | trimSuffix "-" }}
{{- else }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 54 | trimSuffix "-" }}{{ end }}
{{- end }}

{{- define "envoy-rls.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "envoy-rls.labels" -}}
{{ include "envoy-rls.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "envoy-rls.metadata" -}}
name: {{ include "envoy-rls.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "envoy-rls.labels" . | nindent 2 }}
{{- end }}
