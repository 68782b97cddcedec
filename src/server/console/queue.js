// The page of one queue: its rates, its backoff and its policy.
import { call } from "./api.js";
import { button, card, fill, h, heading, link, place } from "./dom.js";
import { age, bytes, count, counted, duration, text } from "./format.js";
import { poll, report } from "./poll.js";
import { badges, tiles } from "./queues.js";
import { trendOf } from "./trend.js";

/** @import { QueueDetails, Setting } from "./api.js" */

const STEPS_DRAWN = 11;

/** Shown even at their defaults. Other settings are shown where something has set them. */
const RETRY_SETTINGS =
  /^(max-delivery|redelivery-|max-redelivery|dead-letter-address|ack-timeout|outage-breaker$)/;

/** @param {QueueDetails} queue */
function destiny({ policy, name }) {
  const exchange = policy["x-dead-letter-exchange"]?.value;
  const address = policy["dead-letter-address"]?.value;
  if (exchange != null) return `dead-lettered to the exchange “${text(exchange)}”`;
  return address === "" ? "discarded" : `dead-lettered to ${text(address ?? `DLQ.${name}`)}`;
}

/** @param {QueueDetails} queue */
function backoffInWords(queue) {
  const waits = queue.schedule_ms;
  const total = waits.reduce((sum, wait) => sum + wait, 0);
  const jitter = Number(queue.policy["redelivery-collision-avoidance-factor"]?.value);
  const varies = jitter > 0 && total > 0 ? ` Each wait varies by up to ${Math.round(jitter * 100)}%.` : "";
  if (queue.max_attempts <= 0) return `A failing message is tried again without limit.${varies}`;
  const span =
    total > 0 ? ` over ${waits.length + 1 < queue.max_attempts ? "more than " : ""}${duration(total)}` : "";
  return `A failing message gets ${counted(queue.max_attempts, "attempt")}${span}, and is then ${destiny(queue)}.${varies}`;
}

/**
 * A row for each attempt, on one axis of time: a dot when it is made, and a bar for the wait that follows.
 * @param {QueueDetails} queue
 */
function timeline(queue) {
  const waits = queue.schedule_ms.slice(0, STEPS_DRAWN);
  const whole = waits.length + 1 === queue.max_attempts;
  const total = waits.reduce((sum, wait) => sum + wait, 0) || 1;
  let start = 0;
  return [...waits, null].map((wait, i) => {
    const ending = whole ? "last" : "and so on";
    const bar = place(
      h("span", wait === null && whole ? "wait final" : "wait"),
      start / total,
      (wait ?? 0) / total,
    );
    const row = h(
      "li",
      "",
      h("span", "", `Attempt ${i + 1}`),
      h("span", "muted number", start > 0 ? `at ${duration(start)}` : "at once"),
      h("span", "track", bar),
      h("span", "number", wait === null ? ending : wait > 0 ? `wait ${duration(wait)}` : "no wait"),
    );
    start += wait ?? 0;
    return row;
  });
}

/** @param {[string, Setting]} entry */
function settingRow([name, { value, source, match, file, line }]) {
  const origin =
    source === "file"
      ? [
          match != null && h("code", "badge accent", match),
          h("span", { title: file }, `${file?.split("/").pop()}:${line}`),
        ]
      : [source === "queue" ? "the queue’s arguments" : "default"];
  const shown = value === null ? "unset" : value === "" ? "empty" : text(value);
  const cells = [
    h("th", { scope: "row" }, name),
    h("td", "", h("code", "", shown)),
    h("td", "muted", ...origin),
  ];
  return h("tr", source === "default" ? "default" : "", ...cells);
}

/** @param {QueueDetails} queue */
function facts(queue) {
  const parts = [
    `${queue.durable ? "Durable" : "Non-durable"}, ${queue.routing} on ${queue.address}`,
    counted(queue.consumers, "consumer"),
    `${count(queue.delivering)} delivering`,
    `${count(queue.retrying)} retrying`,
    bytes(queue.bytes),
    queue.oldest_ms !== null && `oldest ${age(queue.oldest_ms)}`,
    queue.damage,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @type {import("./main.js").Page} */
export function queuePage(root, parameters, signal) {
  const name = parameters.get("name") ?? "";
  const title = h("h1", "", name);
  const summary = h("p", "muted");
  const figures = h("div", "tiles", ...tiles(trendOf(name)));
  const words = h("p", "");
  const steps = h("ol", "timeline");
  const main = h("tbody", "");
  const others = h("tbody", "");
  const more = h(
    "details",
    "",
    h("summary", "", "Other settings, at their defaults"),
    h("table", "pairs", others),
  );
  const pause = button("Pause", () =>
    call(paused ? "queue.resume" : "queue.pause", { queue: name })
      .then(refresh)
      .catch(report),
  );
  let paused = false;

  async function refresh() {
    /** @type {QueueDetails} */
    const queue = await call("queue.get", { queue: name }, signal);
    const settings = Object.entries(queue.policy);
    const notable = settings.filter(([key, { source }]) => source !== "default" || RETRY_SETTINGS.test(key));
    paused = queue.paused;
    trendOf(name).record(queue);
    fill(pause, paused ? "Resume" : "Pause");
    fill(title, name, ...badges(queue));
    fill(summary, facts(queue));
    fill(figures, ...tiles(trendOf(name)));
    fill(words, backoffInWords(queue));
    fill(steps, ...timeline(queue));
    fill(main, ...notable.map(settingRow));
    fill(others, ...settings.filter((entry) => !notable.includes(entry)).map(settingRow));
  }

  root.append(
    heading(
      [title, summary],
      link("Messages", "messages", { queue: name }, "button"),
      link("Waiting retries", "waiting", { queue: name }, "button"),
      link("Dead letters", "dead-letters", { about: name }, "button"),
      pause,
    ),
    figures,
    h("div", "columns", card("Backoff", words, steps), card("Policy", h("table", "pairs", main), more)),
  );
  poll(signal, refresh);
}
