{{/* No workload can bear a label under soloist.dev/, so none can pass for an agent. */}}
{{- define "soloist.selector" -}}
soloist.dev/agents: {{ .Release.Name | quote }}
{{- end }}

{{- define "soloist.labels" -}}
app.kubernetes.io/name: soloist
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{ include "soloist.selector" . }}
{{- end }}

{{- define "soloist.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "soloist.namespaces" -}}
{{ .Values.watchNamespaces | default (list .Release.Namespace) | join "," }}
{{- end }}

{{/* For what is not in the release's own namespace. */}}
{{- define "soloist.uniqueName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}
{{- end }}
