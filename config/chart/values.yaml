# docs/deploy.md has the steps.

# The image of the Dockerfile, as you have pushed it: registry.example.com/turnwatch:0.1.0
image: ""
# The agents' namespace needs Secrets of these names too.
imagePullSecrets: []

# A Secret of yours. Each of its keys becomes a variable of the bot: SLACK_BOT_TOKEN, SLACK_APP_TOKEN, the agent's key.
existingSecret: turnwatch

# The config file, as YAML. docs/configuration.md has its keys. A change rolls the bot out again.
config:
  log:
    format: json
  # defaults:
  #   agent: claude
  # access:
  #   users: [U0123456789]
  # agents:
  #   codex:
  #     permissions: full

agents:
  # kubernetes: each thread gets a pod, and a rollout interrupts nothing.
  # local: agents run in the bot's pod as another user, and a rollout waits up to ten minutes for them.
  runsIn: kubernetes

  # The rest is for `kubernetes`, and holds for each agent that the config names.

  # The keys of [agents.NAME.kubernetes]. An agent's own, under config.agents, win.
  kubernetes:
    # The Dockerfile's target `agent`, of the bot's version: registry.example.com/turnwatch-agent:0.1.0
    image: ""
    # A namespace that exists. With one of their own for the agents, the bot's role reaches nothing else.
    # namespace: turnwatch-agents
    # cpu_request: 500m
    # memory_request: 1Gi
    # memory_limit: 4Gi
    # storage: 10Gi
    # storage_class: fast

  # Merged into each thread's pod. The agent's container is named `agent`.
  podTemplate: {}
  #   spec:
  #     nodeSelector: {pool: agents}
  #     runtimeClassName: gvisor
  #     containers:
  #       - name: agent
  #         resources: {limits: {ephemeral-storage: 10Gi}}

# The bot's own claim. SQLite needs a block device's file system, not a network share. Uninstalling keeps it.
storage:
  # With `runsIn: local` the threads' folders are on it too, so give it more. Most claims can grow, and none can shrink.
  size: 10Gi
  class: ""

# Empty means enough for the bot alone, or for 8 agents beside it if they run there.
resources: {}

networkPolicy:
  enabled: true
  # Who may reach the bot's health and metrics port, as `from` entries. The node's probes need none.
  metricsFrom: []
  # Agents may reach DNS and any address outside of these.
  blockedRanges: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  # Further `egress` rules for agents, such as one for a git server on your own network.
  agentEgress: []

# These go into the bot's pod as they are.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraEnv: []
extraInitContainers: []
extraVolumes: []
extraVolumeMounts: []
