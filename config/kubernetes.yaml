# Push the image to your registry and name it in the two places below. Then, with the .env file of docs/deploy.md:
#
#   kubectl create secret generic turnwatch --from-env-file=.env
#   kubectl apply -f config/kubernetes.yaml

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: turnwatch
spec:
  # SQLite needs a block device's file system, not a network share.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnwatch
spec:
  # One bot owns the database and the Slack socket, so the old pod must go before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: turnwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: turnwatch
    spec:
      # Agents run in this pod, and could read the token.
      automountServiceAccountToken: false
      # A service named turnwatch would otherwise add TURNWATCH_… variables.
      enableServiceLinks: false
      # Covers the drain below, and then limits.shutdown.
      terminationGracePeriodSeconds: 630
      # A new volume is empty and root's. fsGroup would open all of it to one group, so this sets the owners instead.
      initContainers:
        - name: folders
          image: registry.example.com/turnwatch:0.1.0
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
      containers:
        - name: turnwatch
          image: registry.example.com/turnwatch:0.1.0
          # As variables, since the agents' user could read a mounted secret.
          envFrom:
            - secretRef: { name: turnwatch }
          env:
            - { name: TURNWATCH_LOG_FORMAT, value: json }
            - { name: TURNWATCH_MAX_AGENTS, value: "8" }
          ports:
            - { name: health, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
          lifecycle:
            preStop:
              exec:
                command: [turnwatch, drain, --timeout=10m]
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 8Gi }
          securityContext:
            runAsNonRoot: true
            # The bot starts agents as another user through sudo.
            allowPrivilegeEscalation: true
            capabilities: { drop: [ALL], add: [SETUID, SETGID] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/turnwatch }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: turnwatch }
