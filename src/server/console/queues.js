// The page of all queues.
import { pages } from "./api.js";
import { fill, h, heading, link, searchField } from "./dom.js";
import { age, count, counted, rate } from "./format.js";
import { poll } from "./poll.js";
import { Table } from "./table.js";
import { Trend, chart, keepTrends, trendOf } from "./trend.js";

/** @import { Queue } from "./api.js" */
/** @import { Column } from "./table.js" */
/** @import { Series } from "./trend.js" */

/** @type {[Series, string][]} */
const TILES = [
  ["depth", "Messages"],
  ["added", "Arriving"],
  ["acknowledged", "Acknowledged"],
  ["failed", "Failing"],
];

const totals = new Trend();

/** @param {Trend} trend */
export function tiles(trend) {
  return TILES.map(([name, title]) => {
    const figure = trend.series[name].length === 0 ? "–" : rate(trend.latest(name));
    const value = h("p", "figure", figure, name !== "depth" && h("small", "", " /s"));
    return h("section", "card tile", h("h2", "", title), value, chart(trend, name));
  });
}

/** @param {Queue} queue */
export function badges(queue) {
  return [
    queue.damage !== null && h("span", "badge bad", "damaged"),
    queue.paused && h("span", "badge warn", "paused"),
    queue.breaker_open && h("span", "badge bad", "breaker open"),
    queue.dead_letters > 0 && h("span", "badge", "dead letters"),
  ];
}

/**
 * @param {string} title
 * @param {(queue: Queue) => number} order
 * @returns {Column<Queue>}
 */
function figureColumn(title, order, tone = "") {
  const cell = (/** @type {Queue} */ queue) =>
    h("span", order(queue) > 0 ? tone : "zero", rate(order(queue)));
  return { title, order, cell, className: "number" };
}

/** @type {Column<Queue>[]} */
const COLUMNS = [
  {
    title: "Queue",
    className: "wide",
    order: (queue) => queue.name.toLowerCase(),
    cell: (queue) => [link(queue.name, "queue", { name: queue.name }), ...badges(queue)],
  },
  figureColumn("Messages", (queue) => queue.messages),
  { title: "Trend", className: "spark", cell: (queue) => chart(trendOf(queue.name), "depth") },
  figureColumn("In /s", (queue) => trendOf(queue.name).latest("added")),
  figureColumn("Acked /s", (queue) => trendOf(queue.name).latest("acknowledged")),
  figureColumn("Failed /s", (queue) => trendOf(queue.name).latest("failed"), "bad"),
  figureColumn("Retrying", (queue) => queue.retrying, "warn"),
  figureColumn("Consumers", (queue) => queue.consumers),
  {
    title: "Oldest",
    className: "number",
    order: (queue) => -(queue.oldest_ms ?? Infinity),
    cell: (queue) => h("span", queue.oldest_ms === null ? "zero" : "", age(queue.oldest_ms)),
  },
];

/** @param {Queue[]} queues */
function recordTotals(queues) {
  for (const [name] of TILES) {
    const known = queues.map((queue) => trendOf(queue.name)).filter((trend) => trend.series[name].length > 0);
    const sum = known.reduce((total, trend) => total + trend.latest(name), 0);
    if (known.length > 0) totals.push(name, sum);
  }
}

/** @type {import("./main.js").Page} */
export function queuesPage(root, _, signal) {
  const search = searchField("Filter queues");
  const summary = h("p", "muted");
  const figures = h("div", "tiles", ...tiles(totals));
  const table = new Table(COLUMNS, (queue) => queue.name, COLUMNS[0]);
  /** @type {Queue[]} */
  let queues = [];

  function draw() {
    const wanted = search.value.toLowerCase();
    const chosen = queues.filter((queue) => queue.name.toLowerCase().includes(wanted));
    const dead = queues.reduce((sum, queue) => sum + queue.dead_letters, 0);
    const letters = dead > 0 ? link(counted(dead, "dead letter"), "dead-letters", {}) : "no dead letters";
    table.show(
      chosen,
      queues.length > 0 ? `None of ${count(queues.length)} queues matches.` : "No queues yet.",
    );
    fill(summary, `${counted(queues.length, "queue")} · `, letters);
  }

  search.oninput = draw;
  root.append(
    heading([h("h1", "", "Queues"), summary], search),
    figures,
    h("div", "card flush", table.element),
  );
  poll(signal, async () => {
    /** @type {Queue[]} */
    const fresh = [];
    for await (const items of pages("queue.list", {}, signal)) {
      for (const queue of items) trendOf(queue.name).record(queue);
      fresh.push(...items);
      // The first reading is shown as it comes.
      if (fresh.length <= queues.length) continue;
      queues = fresh.slice();
      draw();
    }
    queues = fresh;
    keepTrends(queues);
    recordTotals(queues);
    fill(figures, ...tiles(totals));
    draw();
    // A millisecond for each queue keeps the broker's share of the work small.
    return queues.length;
  });
}
