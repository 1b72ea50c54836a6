{{- $usesPods := include "turnwatch.usesPods" . }}
{{- $image := required "set image to the bot's image" .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 4 }}
spec:
  # One bot owns the database and the Slack socket, so the old pod must go before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "turnwatch.labels" (list . "turnwatch") | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # A service named turnwatch would otherwise add TURNWATCH_… variables.
      enableServiceLinks: false
      {{- if $usesPods }}
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      {{- else }}
      # Agents run in this pod, and could read a token.
      automountServiceAccountToken: false
      # Covers the drain below, and then limits.shutdown.
      terminationGracePeriodSeconds: 630
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      initContainers:
        {{- if not $usesPods }}
        # A new volume is empty and root's. fsGroup would open all of it to one group, so this sets the owners instead.
        - name: folders
          image: {{ $image | quote }}
          command: [sh, -ec]
          args:
            - |
              cd /var/lib/turnwatch
              chmod 755 .
              install -d -m 700 -o turnwatch -g turnwatch bot
              install -d -m 700 -o agent -g agent agent workspaces
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [CHOWN, FOWNER, DAC_OVERRIDE] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/turnwatch }
        {{- end }}
        {{- with .Values.extraInitContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      containers:
        - name: turnwatch
          image: {{ $image | quote }}
          envFrom:
            - secretRef: { name: {{ .Values.existingSecret | quote }} }
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - { name: health, containerPort: 8080 }
          # A migration of a large database comes before the first answer.
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
          {{- if .Values.resources }}
          resources: {{ toJson .Values.resources }}
          {{- else if $usesPods }}
          resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 1Gi } }
          {{- else }}
          resources: { requests: { cpu: "1", memory: 4Gi }, limits: { memory: 8Gi } }
          {{- end }}
          {{- if $usesPods }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          {{- else }}
          securityContext:
            runAsNonRoot: true
            # The bot starts agents as another user through sudo.
            allowPrivilegeEscalation: true
            capabilities: { drop: [ALL], add: [SETUID, SETGID] }
          lifecycle:
            preStop:
              exec:
                command: [turnwatch, drain, --timeout=10m]
          {{- end }}
          volumeMounts:
            - { name: state, mountPath: /var/lib/turnwatch }
            - { name: config, mountPath: /etc/turnwatch, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: state, persistentVolumeClaim: { claimName: {{ .Release.Name | quote }} } }
        - { name: config, configMap: { name: {{ .Release.Name | quote }} } }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
