// Uses the demo's page as a visitor would. demo.rs gives it the link, and says which visit to make.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

const [executablePath, link, visit, ...details] = process.argv.slice(2);

async function ask(browser, prompt, answer) {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(link);
  await page.locator("#prompts button").first().waitFor();
  await page.getByLabel("Message", { exact: true }).fill(`@turnwatch ${prompt}`);
  await page.keyboard.press("Enter");
  await page.locator("#thread").getByText(answer, { exact: true }).waitFor();
}

/** Opens the link, and gives the page with the ways to use it. */
async function enter(browser, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const [channel, thread] = [page.locator("#channel"), page.locator("#thread")];
  await page.goto(link);
  return { page, errors, channel, thread };
}

const message = (pane, hasText) => pane.locator("article", { hasText }).last();
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const attach = (pane, name) =>
  pane.getByLabel("Attach files").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from("né") });

async function type(pane, text) {
  await pane.locator("textarea").fill(text);
  await pane.locator("textarea").press("Enter");
}

/** The text and the names of the files in a pane's box. */
const draft = (pane) =>
  pane.locator("form").evaluate((form) => [form[0].value, ...[...form[1].files].map((it) => it.name)]);

/** Waits until all of an element is on the screen, with nothing in front of it. */
const untilInSight = async (page, locator) =>
  page.waitForFunction(
    (element) => {
      const { left, right, top, bottom } = element.getBoundingClientRect();
      return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint((left + right) / 2, y)));
    },
    await locator.elementHandle(),
  );

/** An alert is mended, and a turn outlives the bot. */
async function story(browser, screenshots) {
  const { page, errors, thread } = await enter(browser, {
    viewport: { width: 1280, height: 860 },
    deviceScaleFactor: 1.5,
  });
  await press(page, "Fire an alert");
  await message(thread, "Look at the settings").getByText("of 3 done").waitFor();
  await message(thread, "+timeout_seconds = 30").waitFor();
  await press(thread, "Allow");
  await message(thread, "I have raised the timeout").waitFor();
  await press(thread, "!diff");
  await message(thread, "1 file changed").getByText("+timeout_seconds = 30").waitFor();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: `${screenshots}/demo.png` });

  await press(page, "Kill the bot in mid-turn");
  await page.getByText("killed with SIGKILL").waitFor();
  await page.getByText("A new bot has started").waitFor();
  await message(thread, "Working on it").getByText("2 of 4 done").waitFor();
  await page.screenshot({ path: `${screenshots}/restart.png` });
  assert.equal(await thread.locator("article").count(), 2);
  assert.deepEqual(errors, []);
}

/** The page keeps going, and keeps what the visitor has typed. */
async function mishaps(browser) {
  const { page, errors, channel, thread } = await enter(browser, {});
  await type(channel, "hello");
  await message(channel, "hears only a message that mentions it").waitFor();
  await press(channel, "Reply");
  assert.doesNotMatch(await thread.locator("textarea").getAttribute("placeholder"), /no mention/);
  await press(channel, "Call it in");
  await message(thread, "scripted agent").waitFor();
  await type(thread, "!nonsense");
  await message(thread, "Only visible to you").waitFor();
  await channel.getByRole("button", { name: "3 replies" }).waitFor();

  await page.route("**/view*", (route) => route.abort());
  await type(thread, "say during the outage");
  await page.getByText("can't be reached").waitFor();
  await page.unroute("**/view*");
  await thread.getByText("during the outage", { exact: true }).waitFor();
  await page.locator("#trouble").waitFor({ state: "hidden" });

  await thread.locator("textarea").fill("for this thread");
  await press(page, "@ turnwatch");
  await attach(channel, "private.txt");
  await type(channel, "x".repeat(40_001));
  await page.getByText("at most 40,000").waitFor();
  assert.deepEqual(await draft(channel), ["x".repeat(40_001), "private.txt"]);
  await channel.locator("textarea").fill("in private");
  await press(page, "# demo");
  assert.deepEqual(await draft(channel), [""]);
  await channel.locator(".link").click();
  await page.reload();
  await message(thread, "during the outage").waitFor();
  assert.deepEqual(await draft(thread), ["for this thread"]);
  await press(page, "@ turnwatch");
  await page.reload();
  await channel.getByRole("heading", { name: "@ turnwatch" }).waitFor();
  assert.deepEqual(await draft(channel), ["in private"]);

  await press(page, "# demo");
  await type(channel, "@turnwatch the first long job");
  await thread.getByRole("button", { name: "Stop" }).focus();
  await message(thread, "1 of 4 done").waitFor();
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Stop");
  await type(thread, "!queue one more");
  await thread.getByRole("button", { name: "👀 1" }).waitFor();
  await type(channel, "@turnwatch the second long job");
  await message(thread, "the second long job").waitFor();
  await message(thread, "Working on it").waitFor();
  await type(channel, "/stop");
  await press(message(channel, "Stop which?").locator(".block", { hasText: "the first long job" }), "Stop");
  await message(channel, "Stopping that thread").waitFor();
  await type(thread, "stop");
  await thread.getByRole("button", { name: "✅ 1" }).waitFor();
  await channel.locator("article", { hasText: "the first long job" }).first().locator(".link").click();
  await thread.getByRole("button", { name: "🗑 1" }).waitFor();
  assert.deepEqual(errors, []);
}

async function phone(browser, screenshots) {
  const options = { viewport: { width: 390, height: 760 }, hasTouch: true, isMobile: true };
  const { page, errors, channel, thread } = await enter(browser, options);
  await type(channel, `@turnwatch say ${"A line.\\n\\n".repeat(40)}The end.`);
  await thread.getByText("The end.", { exact: true }).waitFor();
  await press(thread, "← Back");
  await untilInSight(page, channel.locator("form"));
  await page.screenshot({ path: `${screenshots}/phone-channel.png` });
  await press(channel, "1 reply");
  await untilInSight(page, thread.locator("form"));
  assert.equal(
    await thread
      .locator("menu")
      .first()
      .evaluate((menu) => getComputedStyle(menu).opacity),
    "1",
  );
  await thread.locator(".messages").evaluate((list) => list.scrollTo(0, 0));
  await type(thread, "!aside below the long answer");
  await untilInSight(page, message(thread, "below the long answer"));
  await page.screenshot({ path: `${screenshots}/phone-thread.png` });
  assert.deepEqual(errors, []);
}

async function tour(browser, screenshots) {
  const { page, errors, channel, thread } = await enter(browser, { viewport: { width: 1280, height: 720 } });
  const shoot = (name) => page.screenshot({ path: `${screenshots}/${name}.png` });
  await page.getByText("Scripted agent", { exact: true }).waitFor();
  await shoot("empty");
  await press(page, "Hello");
  await message(thread, "message 1 of our session").waitFor();

  await press(page, "Push, with my approval");
  await message(thread, "git push").waitFor();
  await shoot("approval");
  await press(thread, "Allow");
  await message(thread, "A real agent would push now").waitFor();

  await press(page, "Show me a turn that will fail");
  await message(thread, "without an answer").getByText("stream disconnected").waitFor();
  await type(thread, "Run a long job");
  await press(thread, "Stop");
  await message(thread, "Stopped by Visitor").waitFor();
  await type(thread, "Try the long job again");
  await message(thread, "Look for the cause").waitFor();
  await message(thread, "Working on it").hover();
  await shoot("working");
  await press(message(thread, "Working on it"), "🛑");
  await thread.locator("article", { hasText: "Stopped by Visitor" }).nth(1).waitFor();

  await press(page, "Run a long job");
  await message(thread, "Working on it").waitFor();
  await type(channel, "/stop");
  await message(thread, "Stopped by Visitor").waitFor();
  await type(thread, "!nonsense");
  await message(thread, "Only visible to you").waitFor();

  const html = '<img src="x" onerror="document.title = 1"><b>bold</b>';
  await type(thread, `say ${html}`);
  await thread.locator("article", { hasText: html }).nth(1).waitFor();
  assert.equal(await page.locator(".body :is(img, b)").count(), 0);

  await press(page, "@ turnwatch");
  await attach(channel, "log.txt");
  await type(channel, "echo");
  await thread.locator("article", { hasText: "log.txt" }).nth(1).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), press(thread, "📎 log.txt (3 bytes)")]);
  assert.equal(readFileSync(await download.path(), "utf8"), "né");
  await shoot("file");

  await press(page, "# demo");
  await page.emulateMedia({ colorScheme: "dark" });
  await message(channel, "Run a long job").locator(".link").click();
  await shoot("dark");
  assert.deepEqual(errors, []);

  const stranger = await browser.newPage();
  await stranger.goto(link);
  await stranger.getByText("Open the latest link").waitFor();
  assert.equal(await stranger.locator("article").count(), 0);
}

chromium
  .launch({ executablePath })
  .then((browser) => ({ ask, story, mishaps, phone, tour })[visit](browser, ...details).finally(() => browser.close()));
