// Opens a page with @stomp/stompjs in Chromium for each visit in the JSON argument, and prints what each saw.
// A visit has `pageHost`, `pagePort`, `url`, `login`, `destination`, `headers` and `count`.
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { chromium } = require("playwright-core");

const BUNDLE = path.join(process.env.NODE_PATH ?? "", "@stomp/stompjs/bundles/stomp.umd.js");

/** Runs in the page: fails each message once, and then acknowledges it. */
function consume({ url, login, destination, headers, count }) {
  return new Promise((resolve) => {
    const seen = [];
    const client = new globalThis.StompJs.Client({ brokerURL: url, connectHeaders: login, reconnectDelay: 0 });
    client.onStompError = (frame) => resolve({ error: frame.headers.message });
    client.onWebSocketClose = () => resolve({ error: "closed" });
    client.onConnect = () => {
      const take = (message) => {
        seen.push([message.headers["delivery-count"], Array.from(message.binaryBody)]);
        if (message.headers.redelivered === "false") message.nack();
        else message.ack({ receipt: `after ${seen.length}` });
      };
      client.watchForReceipt(`after ${2 * count}`, () => resolve({ seen }));
      client.subscribe(destination, take, { ack: "client-individual", ...headers });
    };
    client.activate();
  });
}

async function visit(browser, options) {
  const server = http.createServer((request, response) => {
    const script = request.url === "/stomp.js";
    response.setHeader("content-type", script ? "text/javascript" : "text/html");
    response.end(script ? fs.readFileSync(BUNDLE) : '<!doctype html><script src="/stomp.js"></script>');
  });
  await new Promise((resolve) => server.listen(options.pagePort, "127.0.0.1", () => resolve(null)));
  const page = await browser.newPage();
  await page.goto(`http://${options.pageHost}:${options.pagePort}/`);
  const result = await page.evaluate(consume, options);
  await page.close();
  server.closeAllConnections();
  await new Promise((resolve) => server.close(resolve));
  return result;
}

async function main(executablePath, visits) {
  // A page may have any origin under .test, and no other name resolves.
  const rules = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost";
  const args = [rules, "--no-proxy-server", "--disable-quic"];
  const browser = await chromium.launch({ executablePath, args });
  const results = [];
  try {
    for (const options of visits) results.push(await visit(browser, options));
  } finally {
    await browser.close();
  }
  console.log(JSON.stringify(results));
}

main(process.argv[2], JSON.parse(process.argv[3]));
