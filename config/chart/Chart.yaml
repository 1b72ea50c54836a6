apiVersion: v2
name: turnwatch
description: A self-hosted Slack bot in which each thread is a session of a coding agent
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
