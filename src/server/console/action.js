// The dialog that retries, drops or releases messages: a dry run, a confirmation, and then progress.
import { change } from "./api.js";
import { button, fill, h } from "./dom.js";
import { count, counted, duration, problem } from "./format.js";

/** @import { Arguments, Change } from "./api.js" */
/** @typedef {{operation: string, verb: string, past: string, effect: string, risky?: boolean}} Action */

const DEFAULT_RATE = 100;
const ORIGINS_LISTED = 6;

/** @type {Action} */
export const RETRY = {
  operation: "dlq.retry",
  verb: "Retry",
  past: "Retried",
  effect:
    "Each goes back to the queue that it failed on, with fresh attempts. The retry stops if they die again.",
};

/** @type {Action} */
export const DROP = {
  operation: "dlq.drop",
  verb: "Drop",
  past: "Dropped",
  effect: "This cannot be undone.",
  risky: true,
};

/** @type {Action} */
export const RELEASE = {
  operation: "waiting.release",
  verb: "Release",
  past: "Released",
  effect: "Their wait ends now.",
};

/** @param {Arguments} choice */
export function describeChoice({ queue, ids, origin, cause, reason, search }) {
  return [
    ids != null && `Id ${ids}`,
    queue != null && `in ${queue}`,
    origin != null && `failed on ${origin}`,
    cause != null && `cause: ${cause}`,
    reason != null && `reason: ${reason || "none"}`,
    search != null && `containing “${search}”`,
  ].filter((part) => part !== false);
}

/** @param {Change} result */
function remarks({ origins = [], skipped, problem: why, stopped, dead_again: dead }) {
  const targets = origins.map(
    ({ queue, count: n, existed }) => `${count(n)} to ${queue}${existed ? "" : " (created again)"}`,
  );
  return [
    ...targets.slice(0, ORIGINS_LISTED).map((line) => h("li", "", line)),
    targets.length > ORIGINS_LISTED && h("li", "", "and more queues"),
    skipped > 0 && h("li", "warn", `${count(skipped)} cannot go${why ? `: ${why}` : ""}`),
    Boolean(dead) && h("li", "bad", `${count(dead ?? 0)} died again`),
    stopped && h("li", "bad", `Stopped: ${stopped}`),
  ];
}

/** @param {Event} event */
function askBeforeLeaving(event) {
  event.preventDefault();
}

class Dialog {
  #abort = new AbortController();
  ran = false;
  #running = false;
  #found = 0;
  #status = h("p", { className: "status", role: "status" }, "Counting…");
  #remarks = h("ul", "remarks");
  #bar = h("progress", { ariaLabel: "Progress" });
  #limit = h("input", { type: "number", min: "1", required: true });
  #rate = h("input", { type: "number", min: "1", placeholder: "no limit" });
  #estimate = h("span", "muted");
  #fields = h("div", { className: "fields", hidden: true });
  #close = button("Cancel", () => (this.#running ? this.#abort.abort() : this.element.close()));
  #go = h("button", { type: "submit", disabled: true });

  /**
   * @param {Action} action
   * @param {Arguments} choice
   */
  constructor(action, choice) {
    this.action = action;
    // The dry run has shown what is meant, so a whole queue needs no further word.
    this.choice = action.risky ? { ...choice, all: true } : choice;
    this.#go.className = action.risky ? "danger" : "primary";
    this.#go.textContent = action.verb;
    this.#rate.value = action.risky ? "" : String(DEFAULT_RATE);
    this.#fields.append(
      h("label", "", "How many", this.#limit),
      h("label", "", "Messages a second", this.#rate),
      this.#estimate,
    );
    const form = h(
      "form",
      { oninput: () => this.#plan(), onsubmit: (event) => this.#run(event) },
      h("h2", "", `${action.verb} messages`),
      h("p", "muted", describeChoice(choice).join(" · ")),
      this.#status,
      this.#bar,
      this.#remarks,
      this.#fields,
      h("p", "muted", action.effect),
      h("div", "tools", this.#close, this.#go),
    );
    this.element = h("dialog", { ariaLabel: `${action.verb} messages` }, form);
    this.element.addEventListener("close", () => this.#abort.abort());
  }

  async count() {
    const onProgress = (/** @type {Change} */ { matched }) =>
      fill(this.#status, `Counting… ${count(matched)}`);
    try {
      const result = await change(
        this.action.operation,
        { ...this.choice, dry_run: true },
        this.#abort.signal,
        onProgress,
      );
      this.#found = result.matched - result.skipped;
      fill(
        this.#status,
        `Dry run: this would ${this.action.verb.toLowerCase()} ${counted(this.#found, "message")}.`,
      );
      fill(this.#remarks, ...remarks(result));
    } catch (error) {
      fill(this.#status, problem(error));
    }
    this.#bar.hidden = true;
    this.#limit.value = this.#limit.max = String(this.#found);
    this.#fields.hidden = this.#found < 2;
    this.#go.disabled = this.#found === 0;
    this.#plan();
  }

  #plan() {
    const limit = this.#limit.valueAsNumber || 0;
    const seconds = Math.round(limit / this.#rate.valueAsNumber);
    this.#go.textContent = `${this.action.verb} ${count(limit)}`;
    this.#estimate.textContent = seconds > 0 && seconds < Infinity ? `about ${duration(seconds * 1000)}` : "";
  }

  /** @param {Event} event */
  async #run(event) {
    // With the limit, it never takes more than was confirmed.
    const args = { ...this.choice, limit: this.#limit.valueAsNumber, rate: this.#rate.valueAsNumber || 0 };
    const onProgress = (/** @type {Change} */ progress) => {
      this.#bar.value = progress.changed;
      fill(this.#status, `${this.action.past} ${count(progress.changed)} of ${count(args.limit)}…`);
      fill(this.#remarks, ...remarks(progress));
    };
    event.preventDefault();
    this.ran = true;
    this.#bar.max = args.limit;
    this.#setRunning(true);
    onProgress({ matched: 0, changed: 0, skipped: 0 });
    try {
      const result = await change(this.action.operation, args, this.#abort.signal, onProgress);
      onProgress(result);
      fill(this.#status, `${this.action.past} ${counted(result.changed, "message")}.`);
    } catch (error) {
      const why = this.#abort.signal.aborted ? "Stopped." : problem(error);
      fill(
        this.#status,
        `${why} ${this.action.past} at least ${count(this.#bar.value)}; the rest stay where they are.`,
      );
    }
    this.#setRunning(false);
  }

  /** @param {boolean} running */
  #setRunning(running) {
    this.#running = running;
    this.#fields.hidden = this.#go.hidden = this.#go.disabled = true;
    this.#bar.hidden = false;
    this.#close.textContent = running ? "Stop" : "Close";
    this.#close.focus();
    if (running) addEventListener("beforeunload", askBeforeLeaving);
    else removeEventListener("beforeunload", askBeforeLeaving);
  }
}

/**
 * @param {Action} action
 * @param {Arguments} choice
 * @param {() => void} changed called when it closes, unless it was cancelled in time
 */
export function confirmAction(action, choice, changed) {
  const dialog = new Dialog(action, choice);
  dialog.element.addEventListener("close", () => {
    dialog.element.remove();
    if (dialog.ran) changed();
  });
  document.body.append(dialog.element);
  dialog.element.showModal();
  dialog.count();
}
