// Uses the console in Chromium. Arguments: the browser, and JSON with `secure`, `open`, `otherPort` and `markup`.
// Prints an object with null for each case that has passed, and else its failure.
"use strict";

const assert = require("node:assert/strict");
const http = require("node:http");
const { chromium } = require("playwright-core");

const { secure, open, otherPort, markup } = JSON.parse(process.argv[3]);

async function logIn(page, address, user = "alice", password = "secret") {
  await page.goto(`${secure}/${address}`);
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

const see = (page, text) => page.getByText(text).first().waitFor();
const press = (within, name) => within.getByRole("button", { name }).click();
const row = (page, hasText) => page.locator("tr", { hasText });
const focused = (page) => page.evaluate(() => document.activeElement.textContent);

const cases = {
  async login(page) {
    await logIn(page, "", "alice", "wrong");
    await see(page, "wrong user name or password");
    await page.keyboard.type("secret\n");
    await see(page, "alice ·");
    await page.reload();
    await see(page, "alice ·");
    const stored = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie]));
    assert.doesNotMatch(stored, /secret|YWxpY2U6/);
    await press(page, "Log out");
    await page.getByLabel("Password").waitFor();
    await page.evaluate((tokens) => Object.assign(sessionStorage, tokens), JSON.parse(stored)[0]);
    await page.reload();
    await page.getByLabel("Password").waitFor();
  },

  async viewer(page) {
    await logIn(page, "#/queue?name=slow", "viewer", "look");
    await press(page, "Pause");
    await see(page, "lacks the permission");
  },

  async policy(page) {
    await logIn(page, "#/queue?name=slow");
    await see(page, "4 attempts over 1 h 10 min, and is then dead-lettered to DLQ");
    const bars = await page
      .locator(".wait")
      .evaluateAll((all) => all.map(({ style }) => [style.left, style.width]));
    const sevenths = bars.map((bar) => bar.map((part) => Math.round(parseFloat(part) * 0.07)).join("+"));
    assert.deepEqual(sevenths, ["0+1", "1+2", "3+4", "7+0"]);
    assert.match(await row(page, "max-delivery-attempts").innerText(), /4\s+slow\s*broker.xml:\d+/);
    assert.match(await row(page, "ack-timeout").innerText(), /default/);
    await press(page, "Pause");
    await see(page, "paused");
  },

  async release(page) {
    await logIn(page, "#/waiting?queue=slow");
    await see(page, "not yet");
    await press(page, "Release all");
    await press(page, "Release 1");
    await see(page, "Released 1 message.");
  },

  async markup_stays_text(page) {
    await logIn(page, "#/dead-letters");
    await page.getByRole("link", { name: markup }).click();
    assert.equal(await page.locator("pre").innerText(), markup);
    assert.match(await page.locator(".attempts").innerText(), /reject <img/);
    assert.equal(await row(page.locator(".preview"), markup).count(), 4);
    assert.equal(await page.locator("main img").count(), 0);
    await page.goto(`${secure}/#/queue?${new URLSearchParams({ name: markup })}`);
    await see(page, "A failing message");
    assert.equal(await page.locator("h1").innerText(), markup);
    assert.equal(await page.locator("main img").count(), 0);
  },

  async search_and_drop_by_keyboard(page) {
    await logIn(page, "#/dead-letters");
    await see(page, "HTTP 503");
    await page.keyboard.type("/unknown");
    await see(page, "12 messages in 1 group");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await see(page, "12 messages in DLQ");
    await page.keyboard.type("/INVOICE 1\n");
    await see(page, "3 messages in DLQ");
    for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await page.locator("pre", { hasText: "invoice 10" }).waitFor();
    for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await see(page, "this would drop 1 message.");
    assert.equal(await focused(page), "Cancel");
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await see(page, "Dropped 1 message.");
    await page.keyboard.press("Escape");
    await see(page, "2 messages in DLQ");
  },

  async retry(page) {
    await logIn(page, "#/dead-letters");
    await press(row(page, "HTTP 503"), "Retry");
    await see(page, "300 to orders");
    await page.getByLabel("How many").fill("10");
    await press(page, "Retry 10");
    await see(page, "Retried 10 messages.");
    await press(page, "Close");
    await press(row(page, /HTTP 503.*290/), "Retry");
    await page.getByLabel("Messages a second").fill("2");
    await see(page, "about 2 min 25 s");
    await press(page, "Retry 290");
    await see(page, /Retried [1-9]\d* of 290/);
    // Meanwhile another tab sees them arrive.
    const other = await page.context().newPage();
    await logIn(other, "");
    await row(other, "orders").locator("td:nth-child(4)", { hasText: /[1-9]/ }).waitFor();
    await row(other, "orders").locator("polyline").waitFor({ state: "attached" });
    await press(page, "Stop");
    await see(page, "Stopped. Retried at least");
  },

  async many_queues(page) {
    await page.goto(open);
    await see(page, "1–100 of 10,000");
    assert.equal(await page.locator("tbody tr").count(), 100);
    await press(page, "Next");
    assert.equal(await focused(page), "q0100");
    await press(page, "Messages");
    assert.equal(await page.locator("tbody a").first().innerText(), "q7777");
    await page.keyboard.type("/q999");
    assert.equal(await page.locator("tbody tr").count(), 10);
  },

  async themes(page) {
    const isLight = () => page.evaluate(() => parseInt(getComputedStyle(document.body).color.slice(4)) < 128);
    await logIn(page, "");
    assert.equal(await isLight(), true);
    await page.emulateMedia({ colorScheme: "dark" });
    assert.equal(await isLight(), false);
    await press(page, "Light");
    await page.reload();
    assert.equal(await isLight(), true);
  },

  async other_sites(page) {
    const server = http.createServer((_, response) => response.end());
    await new Promise((resolve) => server.listen(otherPort, "127.0.0.1", resolve));
    const visitor = await page.context().newPage();
    const purge = (options) =>
      visitor.evaluate(
        ([url, init]) =>
          fetch(url, init).then(
            ({ status }) => status,
            () => "blocked",
          ),
        [`${open}/api/queue.purge`, { method: "POST", body: '{"queue": "q7777"}', ...options }],
      );
    try {
      await visitor.goto(`http://127.0.0.1:${otherPort}/`);
      assert.equal(await purge({ headers: { "Content-Type": "application/json" } }), "blocked");
      await purge({ mode: "no-cors" });
      const rebound = await visitor.goto(`${open.replace("127.0.0.1", "rebound.test")}/api/queue.list`);
      assert.equal(rebound.status(), 403);
    } finally {
      server.closeAllConnections();
      server.close();
    }
  },
};

async function run(browser, test) {
  const context = await browser.newContext({ colorScheme: "light" });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /status of 40[13]/.test(line.text()) || faults.push(line.text()));
  page.on(
    "request",
    (request) => [secure, open].includes(new URL(request.url()).origin) || faults.push(request.url()),
  );
  try {
    await test(page);
    assert.deepEqual(faults, []);
    return null;
  } catch (error) {
    return `${error.stack}\n${faults.join("\n")}\n${(await page.locator("body").innerText()).slice(0, 2000)}`;
  } finally {
    await context.close();
  }
}

async function main() {
  const rules = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  const args = [rules, "--no-proxy-server", "--disable-quic"];
  const browser = await chromium.launch({ executablePath: process.argv[2], args });
  const results = {};
  try {
    for (const [name, test] of Object.entries(cases)) results[name] = await run(browser, test);
  } finally {
    await browser.close();
  }
  console.log(JSON.stringify(results));
}

main();
