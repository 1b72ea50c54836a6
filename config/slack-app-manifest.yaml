display_information:
  name: "turnwatch"
  description: Each thread is a session of a coding agent
features:
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: "turnwatch"
    always_online: true
  shortcuts:
    - name: Stop this thread
      type: message
      callback_id: stop_thread
      description: Stops the agent's work in this thread
  slash_commands:
    - command: /stop
      description: Stop your running thread in this channel
      usage_hint: "[all | link to a thread]"
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - mpim:history
      - mpim:read
      - reactions:read
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - reaction_added
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false
