// A small Bolt app that answers each kind of envelope. bolt.rs plays the other side.
const { App } = require("@slack/bolt");

const token = process.env.SLACK_BOT_TOKEN;
const app = new App({
  token,
  appToken: process.env.SLACK_APP_TOKEN,
  socketMode: true,
  logLevel: "error",
  clientOptions: { slackApiUrl: `${process.env.SLACK_API_URL}/` },
});

const section = (text) => ({ type: "section", text: { type: "mrkdwn", text } });

app.event("app_mention", async ({ event, client, say }) => {
  const { user } = await client.users.info({ user: event.user });
  const text = `Hello, ${user.real_name}`;
  const stop = { type: "button", action_id: "stop", value: "turn-1", text: { type: "plain_text", text: "Stop" } };
  await say({
    text,
    thread_ts: event.ts,
    blocks: [section(text), { type: "actions", elements: [stop] }],
    metadata: { event_type: "greeting", event_payload: { id: "1" } },
  });
});

app.action("stop", async ({ ack, action, body, client }) => {
  await ack();
  await client.chat.update({ channel: body.channel.id, ts: body.message.ts, text: `Pressed ${action.value}` });
});

app.command("/stop", ({ ack, command }) => ack(`Command: ${command.text}`));

app.shortcut("stop_thread", async ({ ack, shortcut, client, respond }) => {
  await ack();
  const messages = new Map();
  const thread = { channel: shortcut.channel.id, ts: shortcut.message_ts, limit: 1, include_all_metadata: true };
  for await (const page of client.paginate("conversations.replies", thread)) {
    for (const message of page.messages) messages.set(message.ts, message);
  }
  const marked = [...messages.values()].filter((message) => message.metadata);
  await respond(`Shortcut on ${messages.size} messages, with ${marked.length} marked`);
});

app.event("reaction_added", ({ event, client }) =>
  client.chat.postEphemeral({ channel: event.item.channel, user: event.user, text: `Reaction: ${event.reaction}` }),
);

app.message(async ({ message, client }) => {
  if (message.subtype !== "file_share") return;
  const download = await fetch(message.files[0].url_private, { headers: { authorization: `Bearer ${token}` } });
  const content = (await download.text()).toUpperCase();
  await client.filesUploadV2({
    channel_id: message.channel,
    filename: "b.txt",
    content,
    initial_comment: "In capitals",
  });
});

app.event("app_home_opened", async ({ event, client }) => {
  const { channels } = await client.users.conversations({ types: "public_channel,im" });
  const view = { type: "home", blocks: [section(`In ${channels.length} channels`)] };
  await client.views.publish({ user_id: event.user, view });
});

app.error(async (error) => {
  console.error(error);
  process.exit(1);
});

app.start();
