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

async function tour(browser, screenshots) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, deviceScaleFactor: 1.5 });
  page.setDefaultTimeout(60_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const [channel, thread] = [page.locator("#channel"), page.locator("#thread")];
  const message = (pane, hasText) => pane.locator("article", { hasText }).last();
  const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
  const shoot = (name) => page.screenshot({ path: `${screenshots}/${name}.png` });
  const type = async (pane, text) => {
    await pane.locator("textarea").fill(text);
    await pane.locator("textarea").press("Enter");
  };

  await page.goto(link);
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
  await page.mouse.move(0, 0);
  await shoot("demo");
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
  await channel
    .getByLabel("Attach files")
    .setInputFiles({ name: "log.txt", mimeType: "text/plain", buffer: Buffer.from("né") });
  await type(channel, "echo");
  await thread.locator("article", { hasText: "log.txt" }).nth(1).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), press(thread, "📎 log.txt (3 bytes)")]);
  assert.equal(readFileSync(await download.path(), "utf8"), "né");
  await shoot("file");

  await page.reload();
  await message(channel, "Hello").waitFor();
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
  .then((browser) => ({ ask, tour })[visit](browser, ...details).finally(() => browser.close()));
