{{- if include "turnwatch.usesPods" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 4 }}
# Only the bot's own pod asks for the token.
automountServiceAccountToken: false
{{- end }}
{{- range include "turnwatch.agentNamespaces" . | fromYamlArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
  labels: {{- include "turnwatch.labels" (list $ "turnwatch") | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch] }
  # An exec over a WebSocket needs both.
  - { apiGroups: [""], resources: [pods/exec], verbs: [create, get] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, delete, get, list] }
  # Only an event says why a volume can't be mounted.
  - { apiGroups: [""], resources: [events], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
  labels: {{- include "turnwatch.labels" (list $ "turnwatch") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
