{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 6 }}
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{ port: health }]
  {{- end }}
  {{- if include "turnwatch.usesPods" . }}
  # The bot has to reach the API server, whose address a chart can't know.
  policyTypes: [Ingress]
  {{- else }}
  policyTypes: [Ingress, Egress]
  egress: {{- include "turnwatch.agentEgress" . | nindent 4 }}
  {{- end }}
{{- range include "turnwatch.agentNamespaces" . | fromYamlArray }}
---
# The bot reaches an agent through an exec, so nothing at all may connect to its pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-agents
  namespace: {{ . | quote }}
  labels: {{- include "turnwatch.labels" (list $ "turnwatch") | nindent 4 }}
spec:
  podSelector:
    # The bot sets this label, and no pod template can change it.
    matchExpressions: [{ key: turnwatch.thread, operator: Exists }]
  policyTypes: [Ingress, Egress]
  egress: {{- include "turnwatch.agentEgress" $ | nindent 4 }}
{{- end }}
{{- end }}
