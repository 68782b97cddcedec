// Rates are worked out here, from the counters of successive readings.
import { h, svg } from "./dom.js";

/** @import { Queue } from "./api.js" */

const READINGS = 60;

/** @typedef {"depth" | "added" | "acknowledged" | "failed"} Series */

export class Trend {
  /** @type {Record<Series, number[]>} */
  series = { depth: [], added: [], acknowledged: [], failed: [] };
  /** @type {{queue: Queue, ms: number} | undefined} */
  #last;

  /** @param {Queue} queue */
  record(queue) {
    const ms = performance.now();
    const last = this.#last;
    // A rate over a moment says little.
    if (last && ms - last.ms < 500) return;
    this.#last = { queue, ms };
    this.push("depth", queue.messages);
    if (!last) return;
    for (const name of /** @type {const} */ (["added", "acknowledged", "failed"])) {
      // Counters start again with the broker.
      this.push(name, (Math.max(queue[name] - last.queue[name], 0) * 1000) / (ms - last.ms));
    }
  }

  /**
   * @param {Series} name
   * @param {number} value
   */
  push(name, value) {
    if (this.series[name].push(value) > READINGS) this.series[name].shift();
  }

  /** @param {Series} name */
  latest(name) {
    return this.series[name].at(-1) ?? 0;
  }
}

/** @type {Map<string, Trend>} */
const trends = new Map();

/** @param {string} name of a queue */
export function trendOf(name) {
  const trend = trends.get(name) ?? new Trend();
  trends.set(name, trend);
  return trend;
}

/** @param {Queue[]} queues all that still exist */
export function keepTrends(queues) {
  const names = new Set(queues.map((queue) => queue.name));
  for (const name of trends.keys()) if (!names.has(name)) trends.delete(name);
}

/**
 * The newest reading is at the right edge, and the bottom is zero.
 * @param {Trend} trend
 * @param {Series} name
 */
export function chart(trend, name) {
  const values = trend.series[name];
  const top = Math.max(...values, 1);
  const step = 100 / Math.max(values.length - 1, 1);
  const line = values.map((value, i) => `${(i * step).toFixed(1)},${(97 - (value / top) * 88).toFixed(1)}`);
  const shapes = [
    svg("polygon", { points: `0,100 ${line.join(" ")} 100,100` }),
    svg("polyline", { points: line.join(" ") }),
  ];
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  const drawn = values.length > 1 && values.some((value) => value > 0);
  return h("div", `chart ${name}`, svg("svg", frame, ...(drawn ? shapes : [])));
}
