apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 4 }}
data:
  turnwatch.toml: |
    {{- $config := include "turnwatch.config" . | fromYaml }}
    {{- include "turnwatch.makeNumbersWhole" $config }}
    {{- toToml $config | nindent 4 }}
  {{- if include "turnwatch.usesPods" . }}
  {{- $pull := dict }}
  {{- with .Values.imagePullSecrets }}{{ $pull = dict "spec" (dict "imagePullSecrets" .) }}{{ end }}
  pod.yaml: |
    {{- mergeOverwrite $pull (deepCopy .Values.agents.podTemplate) | toYaml | nindent 4 }}
  {{- end }}
