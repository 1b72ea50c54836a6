# The bot with its agents. `--target agent` gives the image for `runs_in = "container"`. See docs/deploy.md.

# Needs Rust and a C compiler, on a C library no newer than the runtime's.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm
# Needs Debian's apt, and Node.js 20 or later with npm.
ARG RUNTIME_IMAGE=docker.io/library/node:22-bookworm-slim

FROM ${BUILDER_IMAGE} AS build
ARG CARGO_PROFILE=release
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/var/cache/turnwatch \
    CARGO_HOME=/var/cache/turnwatch/cargo CARGO_TARGET_DIR=/var/cache/turnwatch/target \
    cargo install --locked --path . --profile "${CARGO_PROFILE}" --root /out


FROM ${RUNTIME_IMAGE} AS tools
# What your repositories need to build, such as "make python3".
ARG EXTRA_PACKAGES=
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs openssh-client procps ripgrep sudo tini ${EXTRA_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

# An empty version leaves that agent out.
ARG CODEX_VERSION=0.177.3
ARG CLAUDE_CODE_VERSION=2.1.358
ARG OPENCODE_VERSION=
ARG GEMINI_CLI_VERSION=
RUN set -- ${CODEX_VERSION:+"@openai/codex@${CODEX_VERSION}"} \
        ${CLAUDE_CODE_VERSION:+"@anthropic-ai/claude-code@${CLAUDE_CODE_VERSION}"} \
        ${OPENCODE_VERSION:+"opencode-ai@${OPENCODE_VERSION}"} \
        ${GEMINI_CLI_VERSION:+"@google/gemini-cli@${GEMINI_CLI_VERSION}"} \
    && if [ $# -gt 0 ]; then npm install --global --prefix /usr/local --no-audit --no-fund "$@"; fi \
    && rm -rf /root/.npm

# A mounted repository belongs to some other user, which git would refuse.
RUN groupadd --gid 10002 agent \
    && useradd --uid 10002 --gid agent --shell /bin/bash --home-dir /thread/home agent \
    && git config --system safe.directory '*'
ENV LANG=C.UTF-8 SHELL=/bin/bash


FROM tools AS agent
RUN install -d -o agent -g agent -m 700 /thread
COPY --from=build /out/bin/turnwatch /usr/local/bin/turnwatch
USER 10002:10002


FROM tools AS bot
# The bot may become the agent, and nothing may become the bot.
RUN groupadd --gid 10001 turnwatch \
    && useradd --uid 10001 --gid turnwatch --shell /usr/sbin/nologin --home-dir /var/lib/turnwatch/bot turnwatch \
    && usermod --home /var/lib/turnwatch/agent agent \
    && install -d -o turnwatch -g turnwatch -m 700 /var/lib/turnwatch/bot \
    && install -d -o agent -g agent -m 700 /var/lib/turnwatch/agent /var/lib/turnwatch/workspaces
COPY config/turnwatch.sudoers /etc/sudoers.d/turnwatch
RUN chmod 440 /etc/sudoers.d/turnwatch && visudo --check --quiet
COPY --from=build /out/bin/turnwatch /usr/local/bin/turnwatch

ENV TURNWATCH_STORAGE_DIR=/var/lib/turnwatch/bot \
    TURNWATCH_WORKSPACES=/var/lib/turnwatch/workspaces \
    TURNWATCH_AGENT_USER=agent \
    TURNWATCH_SINGLE_CONTAINER=true \
    TURNWATCH_LISTEN=:8080
USER 10001:10001
VOLUME /var/lib/turnwatch
EXPOSE 8080
HEALTHCHECK --start-period=15s CMD curl -fsS --noproxy '*' "http://127.0.0.1:${TURNWATCH_LISTEN##*:}/readyz"
ENTRYPOINT ["tini", "--", "turnwatch"]
CMD ["run"]
