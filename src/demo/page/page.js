// The demo's page. What a message says only ever becomes a text node.

/**
 * @typedef {string | [string, Markup[]]} Markup
 * @typedef {[label: string, style: string | null, index: number]} Button
 * @typedef {object} Message
 * @property {string} channel
 * @property {number} ts In microseconds.
 * @property {number | null} root
 * @property {string} author
 * @property {"visitor" | "bot" | "app"} by
 * @property {boolean} calls_bot
 * @property {boolean} private
 * @property {{text: Markup[], buttons: Button[]}[]} blocks
 * @property {[name: string, id: string, bytes: number][]} files
 * @property {Record<string, number>} reactions
 * @typedef {object} View
 * @property {string} revision
 * @property {{name: string, note: string, prompts: string[], long_prompt: string}} agent
 * @property {"started" | "killed" | "restarted"} bot
 * @property {string} channel
 * @property {string} direct
 * @property {Message[]} messages
 * @typedef {object} Extras What the page adds below a message.
 * @property {string} replies
 * @property {boolean} unheard
 */

/** @type {Record<string, string>} */
const EMOJI = { octagonal_sign: "🛑", "+1": "👍", eyes: "👀", wastebasket: "🗑", white_check_mark: "✅" };
const OFFERED_REACTIONS = ["octagonal_sign", "+1"];
const THREAD_COMMANDS = ["!diff", "!log", "!help"];
const BOT_STATES = {
  started: "",
  killed: "The bot has been killed with SIGKILL. Its agent works on.",
  restarted: "A new bot has started, and has taken over whatever was running.",
};
const UNREACHABLE = "The demo can't be reached. If it has ended, run turnwatch demo again, and open its new link.";
/** How many polls in a row may fail before the visitor is told. */
const QUIET_FAILURES = 2;

const key = document.documentElement.dataset.key || localStorage.getItem("key") || "";
localStorage.setItem("key", key);
history.replaceState(null, "", "/");

/** @type {View} */
let view;

/**
 * What outlasts a reload. A draft belongs to its channel or thread.
 * @type {{channel: string, thread: number | null, drafts: Record<string, string>}}
 */
const kept = JSON.parse(sessionStorage.getItem(key) ?? '{"channel": "", "thread": null, "drafts": {}}');
const keep = () => sessionStorage.setItem(key, JSON.stringify(kept));
/** @type {Map<string, File[]>} The files that go with each draft. */
const picked = new Map();
/** Whether to kill the bot as soon as the open thread shows that it is at work. */
let killsWhenWorking = false;

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(tag: string, className: string, ...children: (Node | string | false)[]) => HTMLElement} */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== false));
  return element;
}

/** @type {(label: string, className: string, press: () => unknown) => HTMLElement} */
function button(label, className, press) {
  const element = make("button", className, label);
  element.onclick = () => attempt(press);
  return element;
}

/** @param {string} text Empty once the trouble is over. */
function showTrouble(text) {
  Object.assign(find("#trouble"), { textContent: text, hidden: text === "" });
}

/** @param {() => unknown} work */
async function attempt(work) {
  showTrouble("");
  try {
    await work();
  } catch (error) {
    showTrouble(error instanceof Error ? error.message : String(error));
  }
}

/** The demo knows this page no more, so there is no use in asking again. */
class Refused extends Error {}

/** @type {(path: string, body?: object) => Promise<Response>} */
async function request(path, body) {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) }).catch(
    () => {
      throw new Error(UNREACHABLE);
    },
  );
  if (response.status === 413) throw new Error("That is too large. Attach at most 50 MiB at a time.");
  if (response.status === 403) throw new Refused(await response.text());
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {(action: object, channel?: string) => Promise<number | null>} Gives the thread of a new message. */
const act = async (action, channel = kept.channel) => (await request("/act", { channel, ...action })).json();

/** @type {(text: string, root: number | null, files?: File[]) => Promise<void>} */
async function post(text, root, files = []) {
  const { channel } = kept;
  const thread = await act({ do: "post", root, text, files: await Promise.all(files.map(encode)) }, channel);
  // A message that the bot won't hear stays in view, with its hint.
  const isHeard = root !== null || channel === view.direct || text.includes("@turnwatch");
  if (channel === kept.channel && thread !== null && isHeard) open(channel, thread);
  scrollToEnd(root === null ? "#channel" : "#thread");
}

/** @type {(file: File) => Promise<object>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    const mimetype = file.type || "application/octet-stream";
    reader.onload = () => resolve({ name: file.name, mimetype, base64: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @type {(name: string, id: string) => Promise<void>} */
async function download(name, id) {
  const href = URL.createObjectURL(await (await request(`/files/${id}`)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @type {(markup: Markup) => Node | string} */
const build = (markup) => (typeof markup === "string" ? markup : make(markup[0], "", ...markup[1].map(build)));

/** @type {(message: Message, extras: Extras) => HTMLElement} */
function article(message, { replies, unheard }) {
  const { ts, by } = message;
  /** @type {(emoji: string, count?: number) => HTMLElement} */
  const reaction = (emoji, count) =>
    button(`${EMOJI[emoji] ?? `:${emoji}:`} ${count ?? ""}`.trim(), "reaction", () => act({ do: "react", ts, emoji }));
  /** @param {Button} shown */
  const press = ([label, style, index]) => button(label, style ?? "", () => act({ do: "click", ts, index, label }));
  const blocks = message.blocks.map(({ text, buttons }) =>
    make("div", "block", text.length > 0 && make("div", "body", ...text.map(build)), ...buttons.map(press)),
  );
  const time = new Date(ts / 1000).toLocaleTimeString([], { timeStyle: "short" });
  const controls = [
    ...message.files.map(([name, id, bytes]) => button(`📎 ${name} (${bytes} bytes)`, "", () => download(name, id))),
    ...Object.entries(message.reactions).map(([emoji, count]) => reaction(emoji, count)),
    replies !== "" && button(replies, "link", () => open(kept.channel, ts)),
    unheard && make("small", "", "In a channel, the bot hears only a message that mentions it."),
    unheard && button("Call it in", "link", () => post("@turnwatch Hello", ts)),
  ];
  const element = make(
    "article",
    message.private ? "private" : "",
    make("span", `avatar ${by}`, message.author.charAt(0)),
    make("header", "", make("b", "", message.author), by !== "visitor" && make("i", "", "APP"), make("time", "", time)),
    make("div", "blocks", ...blocks),
    make("footer", "", ...controls),
    message.private
      ? make("aside", "", "Only visible to you")
      : make("menu", "", ...OFFERED_REACTIONS.map((emoji) => reaction(emoji))),
  );
  element.dataset.ts = String(ts);
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/** @param {string} pane */
function scrollToEnd(pane) {
  const list = find(`${pane} .messages`);
  list.scrollTop = list.scrollHeight;
}

/**
 * Leaves alone the messages that have not changed, so that a click or a selection survives. In one that has, the
 * keyboard's focus stays on its button.
 * @type {(pane: string, messages: Message[], extras: (message: Message) => Extras) => void}
 */
function fill(pane, messages, extras) {
  const list = find(`${pane} .messages`);
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 80;
  const focused = list.contains(document.activeElement) ? document.activeElement : null;
  const focusedMessage = focused?.closest("article")?.dataset.ts;
  const wanted = new Map(messages.map((message) => [JSON.stringify([message, extras(message)]), message]));
  for (const child of [...list.children]) if (!wanted.has(drawnFrom.get(child) ?? "")) child.remove();
  [...wanted].forEach(([source, message], index) => {
    const there = list.children.item(index);
    if (!there || drawnFrom.get(there) !== source) {
      drawnFrom.set(list.insertBefore(article(message, extras(message)), there), source);
    }
  });
  if (focused && !focused.isConnected) {
    const buttons = [...(list.querySelector(`[data-ts="${focusedMessage}"]`)?.querySelectorAll("button") ?? [])];
    buttons.find((again) => again.textContent === focused.textContent)?.focus({ preventScroll: true });
  }
  if (following) scrollToEnd(pane);
}

/** Makes the page show the latest view. */
function draw() {
  const here = view.messages.filter((message) => message.channel === kept.channel);
  /** @param {number | null} root */
  const inThread = (root) => here.filter((message) => (message.root ?? message.ts) === root);
  /** @param {Message} message */
  const extras = (message) => {
    const thread = inThread(message.ts).filter((reply) => !reply.private);
    const replies = message.private ? "" : (["Reply", "1 reply"][thread.length - 1] ?? `${thread.length - 1} replies`);
    return { replies, unheard: message.by === "visitor" && !thread.some((reply) => reply.calls_bot) };
  };
  const [roots, thread] = [here.filter((message) => message.root === null), inThread(kept.thread)];
  fill("#channel", roots, extras);
  fill("#thread", thread, () => ({ replies: "", unheard: false }));

  const needsNoMention = thread[0]?.by === "visitor" && thread.some((message) => message.calls_bot);
  composer("#thread").text.placeholder = needsNoMention ? "Reply… (no mention needed)" : "@turnwatch …";
  composer("#channel").text.placeholder = kept.channel === view.direct ? "Message…" : "@turnwatch …, or /stop";
  find("#bot").textContent = BOT_STATES[view.bot];
  const isAtWork = thread.some((message) => message.blocks.some((block) => block.buttons[0]?.[0] === "Stop"));
  if (killsWhenWorking && isAtWork) {
    killsWhenWorking = false;
    attempt(() => act({ do: "kill" }));
  }
}

/** @param {string} pane */
function composer(pane) {
  const form = /** @type {HTMLFormElement} */ (find(`${pane} form`));
  const [text, picker] = /** @type {[HTMLTextAreaElement, HTMLInputElement]} */ ([form[0], form[1]]);
  const root = pane === "#thread" ? kept.thread : null;
  return { form, text, picker, root, place: `${kept.channel} ${root ?? pane}` };
}

/** Puts the drafts of the open channel and thread into their boxes. */
function showDrafts() {
  for (const { text, picker, place } of ["#channel", "#thread"].map(composer)) {
    const draft = kept.drafts[place] ?? "";
    if (text.value !== draft) text.value = draft;
    const files = new DataTransfer();
    for (const file of picked.get(place) ?? []) files.items.add(file);
    picker.files = files.files;
  }
}

/** @type {(place: string, text: string, files: File[]) => void} */
function setDraft(place, text, files) {
  kept.drafts[place] = text;
  picked.set(place, files);
  keep();
}

/** @type {(channel: string, thread: number | null) => void} */
function open(channel, thread) {
  const [isNewChannel, isNewThread] = [channel !== kept.channel, thread !== kept.thread];
  Object.assign(kept, { channel, thread });
  keep();
  for (const tab of find("#places").children) {
    tab.ariaCurrent = String(tab.id === channel);
    if (tab.id === channel) find("#channel h2").textContent = tab.textContent;
  }
  document.body.classList.toggle("in-thread", thread !== null);
  showDrafts();
  draw();
  if (isNewChannel) scrollToEnd("#channel");
  if (isNewThread) scrollToEnd("#thread");
}

/** @param {string} pane */
async function send(pane) {
  const { root, place } = composer(pane);
  const [text, files] = [kept.drafts[place] ?? "", picked.get(place) ?? []];
  setDraft(place, "", []);
  showDrafts();
  try {
    await post(text, root, files);
  } catch (error) {
    setDraft(place, text + (kept.drafts[place] ?? ""), [...files, ...(picked.get(place) ?? [])]);
    showDrafts();
    throw error;
  }
}

/** Adds the tabs, the buttons and the handlers, which stay for as long as the page does. */
function setUpControls() {
  /** @type {(id: string, label: string) => HTMLElement} */
  const tab = (id, label) =>
    Object.assign(
      button(label, "", () => open(id, null)),
      { id },
    );
  find("#places").append(tab(view.channel, "# demo"), tab(view.direct, "@ turnwatch"));
  find("#agent").textContent = view.agent.name;
  find("#note").textContent = view.agent.note;
  /** @param {string} text */
  const ask = (text) => post(`@turnwatch ${text}`, null);
  find("#prompts").append(
    button("Fire an alert", "", async () => open(view.channel, await act({ do: "alert" }, view.channel))),
    ...view.agent.prompts.map((text) => button(text, "", () => ask(text))),
    button("Kill the bot in mid-turn", "", async () => {
      await ask(view.agent.long_prompt);
      killsWhenWorking = true;
    }),
  );
  const command = (/** @type {string} */ text) => button(text, "", () => post(`@turnwatch ${text}`, kept.thread));
  find("#commands").append(...THREAD_COMMANDS.map(command));
  find("#back").onclick = () => open(kept.channel, null);
  for (const pane of ["#channel", "#thread"]) {
    const { form, text, picker } = composer(pane);
    form.oninput = () => setDraft(composer(pane).place, text.value, [...(picker.files ?? [])]);
    text.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt(() => send(pane));
    };
  }
}

/**
 * Waits for a view that differs from the one that was `seen`, however often the asking fails.
 * @type {(seen?: string) => Promise<View>}
 */
async function nextView(seen) {
  for (let failures = 0; ; failures++) {
    try {
      // After a failure any view will do, since it shows that the demo is back.
      const next = await (await request(seen && failures === 0 ? `/view?seen=${seen}` : "/view")).json();
      if (find("#trouble").textContent === UNREACHABLE && failures > 0) showTrouble("");
      return next;
    } catch (error) {
      if (error instanceof Refused) throw error;
      if (failures >= QUIET_FAILURES) showTrouble(UNREACHABLE);
      await new Promise((resolve) => setTimeout(resolve, Math.min(250 * 2 ** failures, 3000)));
    }
  }
}

attempt(async () => {
  view = await nextView();
  setUpControls();
  open(kept.channel || view.channel, kept.thread);
  for (;;) {
    view = await nextView(view.revision);
    draw();
  }
});
