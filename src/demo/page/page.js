// The demo's page. What a message says only ever becomes a text node.

/**
 * @typedef {string | [string, Markup[]]} Markup
 * @typedef {object} Message
 * @property {string} channel
 * @property {number} ts In microseconds.
 * @property {number | null} root
 * @property {string} author
 * @property {boolean} bot
 * @property {boolean} private
 * @property {Markup[]} body
 * @property {[label: string, style: string | null][]} buttons
 * @property {[name: string, id: string, bytes: number][]} files
 * @property {Record<string, number>} reactions
 * @typedef {object} View
 * @property {number} revision
 * @property {{name: string, note: string, prompts: string[]}} agent
 * @property {string} channel
 * @property {string} direct
 * @property {Message[]} messages
 */

/** @type {Record<string, string>} */
const EMOJI = { octagonal_sign: "🛑", "+1": "👍", eyes: "👀" };
const OFFERED_REACTIONS = ["octagonal_sign", "+1"];

const key = document.documentElement.dataset.key || localStorage.getItem("key") || "";
localStorage.setItem("key", key);
history.replaceState(null, "", "/");

/** @type {View} */
let view;
let channel = "";
/** @type {number | null} */
let thread = null;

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

/** @param {() => unknown} work */
async function attempt(work) {
  const trouble = find("#trouble");
  trouble.hidden = true;
  try {
    await work();
  } catch (error) {
    trouble.textContent = error instanceof Error ? error.message : String(error);
    trouble.hidden = false;
  }
}

/** @type {(path: string, body?: object) => Promise<Response>} */
async function request(path, body) {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) }).catch(
    () => {
      throw new Error("The demo has ended. Run turnwatch demo again, and open its new link.");
    },
  );
  if (response.status === 413) throw new Error("That is too large. Attach at most 50 MiB at a time.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {(text: string, root: number | null, files?: File[]) => Promise<void>} */
async function post(text, root, files = []) {
  const action = { do: "post", channel, root, text, files: await Promise.all(files.map(encode)) };
  show(channel, (await (await request("/act", action)).json()) ?? thread);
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

/** @type {(message: Message, summary: string) => HTMLElement} */
function article(message, summary) {
  const { ts, bot } = message;
  /** @param {object} deed */
  const act = (deed) => () => request("/act", { channel, ts, ...deed });
  /** @type {(emoji: string, count?: number) => HTMLElement} */
  const reaction = (emoji, count) =>
    button(`${EMOJI[emoji] ?? `:${emoji}:`} ${count ?? ""}`.trim(), "reaction", act({ do: "react", emoji }));
  const time = new Date(ts / 1000).toLocaleTimeString([], { timeStyle: "short" });
  const controls = [
    ...message.buttons.map(([label, style], index) => button(label, style ?? "", act({ do: "click", index, label }))),
    ...message.files.map(([name, id, bytes]) => button(`📎 ${name} (${bytes} bytes)`, "", () => download(name, id))),
    ...Object.entries(message.reactions).map(([emoji, count]) => reaction(emoji, count)),
    summary !== "" && button(summary, "link", () => show(channel, ts)),
  ];
  return make(
    "article",
    message.private ? "private" : "",
    make("span", bot ? "avatar bot" : "avatar", message.author.charAt(0)),
    make("header", "", make("b", "", message.author), bot && make("i", "", "APP"), make("time", "", time)),
    make("div", "body", ...message.body.map(build)),
    make("footer", "", ...controls),
    message.private
      ? make("aside", "", "Only visible to you")
      : make("menu", "", ...OFFERED_REACTIONS.map((emoji) => reaction(emoji))),
  );
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Leaves alone the messages that have not changed, so that a click or a selection survives.
 * @type {(list: HTMLElement, messages: Message[], summary: (message: Message) => string) => void}
 */
function fill(list, messages, summary) {
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 80;
  const wanted = new Map(messages.map((message) => [JSON.stringify([message, summary(message)]), message]));
  for (const child of [...list.children]) if (!wanted.has(drawnFrom.get(child) ?? "")) child.remove();
  [...wanted].forEach(([source, message], index) => {
    const there = list.children.item(index);
    if (!there || drawnFrom.get(there) !== source) {
      drawnFrom.set(list.insertBefore(article(message, summary(message)), there), source);
    }
  });
  if (following) list.scrollTop = list.scrollHeight;
}

/** @type {(place: string, root: number | null) => void} */
function show(place, root) {
  channel = place;
  thread = root;
  const here = view.messages.filter((message) => message.channel === channel);
  /** @param {Message} message */
  const replies = (message) => {
    const count = here.filter((reply) => reply.root === message.ts).length;
    return message.private ? "" : (["Reply", "1 reply"][count] ?? `${count} replies`);
  };
  const roots = here.filter((message) => message.root === null);
  const inThread = here.filter((message) => (message.root ?? message.ts) === thread);
  fill(find("#channel .messages"), roots, replies);
  fill(find("#thread .messages"), inThread, () => "");
  for (const tab of find("#places").children) {
    tab.ariaCurrent = String(tab.id === channel);
    if (tab.id === channel) find("#channel h2").textContent = tab.textContent;
  }
  find("#thread form").hidden = thread === null;
}

function furnish() {
  /** @type {(id: string, label: string) => HTMLElement} */
  const tab = (id, label) =>
    Object.assign(
      button(label, "", () => show(id, null)),
      { id },
    );
  find("#places").append(tab(view.channel, "# demo"), tab(view.direct, "@ turnwatch"));
  find("#agent").textContent = view.agent.name;
  find("#note").textContent = view.agent.note;
  for (const text of view.agent.prompts)
    find("#prompts").append(button(text, "", () => post(`@turnwatch ${text}`, null)));
  for (const form of document.forms) {
    const [text, picker] = /** @type {[HTMLTextAreaElement, HTMLInputElement]} */ ([form[0], form[1]]);
    text.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      const [typed, files] = [text.value, [...(picker.files ?? [])]];
      form.reset();
      attempt(() =>
        post(typed, form.closest("#thread") ? thread : null, files).catch((error) => {
          text.value ||= typed;
          throw error;
        }),
      );
    };
  }
}

attempt(async () => {
  view = await (await request("/view")).json();
  furnish();
  show(view.channel, null);
  for (;;) {
    view = await (await request(`/view?seen=${view.revision}`)).json();
    show(channel, thread);
  }
});
