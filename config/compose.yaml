# Put the tokens and settings in a .env file beside this one (see docs/deploy.md), then:
#
#   docker compose -f config/compose.yaml up --detach --build

name: turnwatch

services:
  turnwatch:
    build:
      context: ..
    image: turnwatch
    env_file: .env
    volumes:
      - state:/var/lib/turnwatch
      # For more than variables can say:
      # - ./turnwatch.toml:/etc/turnwatch/turnwatch.toml:ro
    ports:
      - 127.0.0.1:8080:8080
    restart: unless-stopped
    # Longer than limits.shutdown.
    stop_grace_period: 30s
    # The bot starts agents as another user through sudo, which needs these two and rules out no-new-privileges.
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID]
    # Codex's own sandbox needs user namespaces, which Docker's default profiles refuse:
    # security_opt: [seccomp=unconfined, apparmor=unconfined]

volumes:
  state:
