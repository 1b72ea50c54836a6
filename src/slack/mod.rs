//! Everything that speaks Slack: the socket, the Web API, payloads in and Block Kit out.
