{{/* The labels that select one part of a release. It takes the root context and the part's name. */}}
{{- define "turnwatch.labels" -}}
app.kubernetes.io/name: {{ index . 1 }}
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- end }}

{{/* Not empty if each thread gets a pod. */}}
{{- define "turnwatch.usesPods" -}}
{{- if eq .Values.agents.runsIn "kubernetes" -}}
true
{{- else if ne .Values.agents.runsIn "local" -}}
{{- fail "agents.runsIn is `kubernetes` or `local`" -}}
{{- end -}}
{{- end }}

{{/* The config as YAML, in which each agent has been told where to run. */}}
{{- define "turnwatch.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if include "turnwatch.usesPods" . -}}
  {{- $agents := $config.agents | default dict -}}
  {{- /* A built-in agent needs no section of its own, but it would then run in the bot's pod. */ -}}
  {{- range $channel := append (values ($config.channels | default dict)) $config.defaults | compact -}}
    {{- $names := kindIs "slice" $channel.agents | ternary $channel.agents (list $channel.agents) -}}
    {{- range $name := append $names $channel.agent | compact -}}
      {{- $_ := set $agents $name (get $agents $name | default dict) -}}
    {{- end -}}
  {{- end -}}
  {{- if not $agents }}{{ fail "set config.defaults.agent, such as to claude or codex" }}{{ end -}}
  {{- range $name := keys $agents }}{{ $_ := set $agents $name (get $agents $name | default dict) }}{{ end -}}
  {{- range $name, $agent := $agents -}}
    {{- $defaults := dict "namespace" $.Release.Namespace "template" "/etc/turnwatch/pod.yaml" -}}
    {{- $pod := merge ($agent.kubernetes | default dict) (deepCopy $.Values.agents.kubernetes) $defaults -}}
    {{- $_ := required "set agents.kubernetes.image to the agent's image" $pod.image -}}
    {{- $_ := set $agents $name (merge (dict "runs_in" "kubernetes" "kubernetes" $pod) $agent) -}}
  {{- end -}}
  {{- $_ := set $config "agents" $agents -}}
{{- else -}}
  {{- $config = merge $config (dict "limits" (dict "agents" 8)) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{/* Changes a map in place. Helm reads every number as a float, and would write 30000000 as 3e+07. */}}
{{- define "turnwatch.makeNumbersWhole" -}}
{{- range $key, $value := . -}}
  {{- if kindIs "map" $value -}}
    {{- include "turnwatch.makeNumbersWhole" $value -}}
  {{- else if and (kindIs "float64" $value) (eq $value (floor $value)) -}}
    {{- $_ := set $ $key (int64 $value) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* The namespaces that get agents' pods, as a YAML list. */}}
{{- define "turnwatch.agentNamespaces" -}}
{{- $namespaces := list -}}
{{- if include "turnwatch.usesPods" . -}}
  {{- range (include "turnwatch.config" . | fromYaml).agents -}}
    {{- $namespaces = append $namespaces .kubernetes.namespace -}}
  {{- end -}}
{{- end -}}
{{- $namespaces | uniq | toYaml -}}
{{- end }}

{{/* What agents may reach. */}}
{{- define "turnwatch.agentEgress" -}}
- ports:
    - { port: 53, protocol: UDP }
    - { port: 53, protocol: TCP }
- to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except: {{ toJson .Values.networkPolicy.blockedRanges }}
{{- with .Values.networkPolicy.agentEgress }}
{{ toYaml . }}
{{- end }}
{{- end }}
