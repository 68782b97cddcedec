// The messages of a queue or a group, with a preview of one beside them.
import { confirmAction, describeChoice, DROP, RELEASE, RETRY } from "./action.js";
import { call } from "./api.js";
import { addressOf, button, fill, h, heading, link, searchField } from "./dom.js";
import { age, bytes, count, counted, duration, now, problem, text } from "./format.js";
import { report } from "./poll.js";
import { Table } from "./table.js";

/** @import { Attempt, Content, Message } from "./api.js" */
/** @import { Action } from "./action.js" */
/** @import { Column } from "./table.js" */

const PAGE_ITEMS = 50;
const CHOICES = ["queue", "origin", "cause", "reason", "search"];

/**
 * @param {Attempt} attempt
 * @param {number} index
 * @param {Attempt[]} history
 */
function attemptItem({ time, outcome, protocol, consumer, reason }, index, history) {
  const gap = Date.parse(time ?? "") - Date.parse(history[index - 1]?.time ?? "");
  const when = [
    time?.replace("T", " ").replace(/\.\d+Z$/, " UTC"),
    gap >= 0 && `${duration(gap)} later`,
    protocol,
    consumer,
  ];
  return h(
    "li",
    outcome === "replay" ? "replay" : "",
    h("p", "", h("strong", "", outcome ?? ""), " ", reason),
    h("p", "muted", when.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {Message & Content} message
 * @param {HTMLElement[]} buttons
 */
function preview(message, buttons) {
  const ids = Object.entries({ "Message id": message.message_id, "Correlation id": message.correlation_id });
  const rows = [...ids.filter(([, value]) => value !== null), ...Object.entries(message.properties)].map(
    ([name, value]) => h("tr", "", h("th", { scope: "row" }, name), h("td", "", h("code", "", text(value)))),
  );
  const notes = [
    message.body_kind,
    bytes(message.body_size),
    message.body_encoding === "base64" && "as Base64",
  ];
  if (message.body_truncated) notes.push("only its start is shown");
  return [
    heading([h("h2", "", `Message ${message.id}`)], ...buttons),
    h("h3", "", "Attempts"),
    message.history.length > 0
      ? h("ol", "attempts", ...message.history.map(attemptItem))
      : h("p", "muted", "None has failed."),
    h("h3", "", "Body ", h("span", "muted", notes.filter(Boolean).join(" · "))),
    h("pre", { tabIndex: 0 }, message.body),
    h("h3", "", "Properties"),
    rows.length > 0 ? h("table", "pairs", h("tbody", "", ...rows)) : h("p", "muted", "None."),
  ];
}

/**
 * @param {boolean} waiting
 * @param {(message: Message) => HTMLElement} opener
 * @returns {Column<Message>[]}
 */
function columns(waiting, opener) {
  return [
    { title: "Id", className: "id", cell: opener },
    {
      title: "Body",
      className: "wide",
      cell: (message) => h("code", "", message.preview ?? bytes(message.size)),
    },
    { title: "Failures", className: "number", cell: (message) => count(message.failures) },
    {
      title: waiting ? "Due in" : "Age",
      className: "number",
      cell: (message) =>
        waiting ? duration(Math.max((message.due_ms ?? 0) - now(), 0)) : age(message.arrived_ms),
    },
  ];
}

class MessagesPage {
  /** @type {Message[]} */
  #messages = [];
  /** @type {number | null} */
  #next = null;
  /** @type {number | undefined} */
  #openId;
  #opening = new AbortController();
  #pane = h("section", { className: "card preview", ariaLabel: "Preview", hidden: true });
  #more = button("Load more", () => this.#load(this.#next), "more");
  #total = h("span", "");
  #buttons = h("div", "tools");

  /**
   * @param {"messages" | "waiting"} page
   * @param {URLSearchParams} parameters
   * @param {AbortSignal} signal
   */
  constructor(page, parameters, signal) {
    this.page = page;
    this.signal = signal;
    this.choice = Object.fromEntries([...parameters].filter(([name]) => CHOICES.includes(name)));
    const opener = (/** @type {Message} */ { id }) =>
      h(
        "button",
        { className: "link", ariaCurrent: String(id === this.#openId), onclick: () => this.#open(id) },
        String(id),
      );
    this.table = new Table(columns(page === "waiting", opener), (message) => message.id);
  }

  /** @param {HTMLElement} root */
  show(root) {
    const { search: wanted, ...group } = this.choice;
    const search = searchField("Search bodies and properties", wanted);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      location.hash = addressOf(this.page, search.value ? { ...group, search: search.value } : group);
    };
    const title =
      this.page === "waiting"
        ? "Waiting messages"
        : group.reason || (group.cause ? "Dead letters" : "Messages");
    const { queue, reason, ...rest } = this.choice;
    const where = [
      this.#total,
      "in ",
      link(queue, "queue", { name: queue }),
      ...describeChoice(rest).map((part) => ` · ${part}`),
    ];
    this.#more.hidden = true;
    root.append(
      heading(
        [h("h1", { title: reason ?? "" }, title), h("p", "muted", ...where)],
        h("form", { onsubmit }, search),
        this.#buttons,
      ),
      h("div", "columns", h("div", "card flush", this.table.element, this.#more), this.#pane),
    );
    this.#load(null);
  }

  /**
   * @param {Message[]} messages
   * @param {import("./api.js").Arguments} choice
   * @param {string} which
   */
  #actionButtons(messages, choice, which) {
    /** @type {Action[]} */
    const actions =
      this.page === "waiting"
        ? [RELEASE]
        : messages.some(({ origin }) => origin !== null)
          ? [RETRY, DROP]
          : [];
    const reload = () => this.#load(null);
    return actions.map((action) =>
      button(
        `${action.verb}${which}…`,
        () => confirmAction(action, choice, reload),
        !which ? "small" : action.risky ? "" : "primary",
      ),
    );
  }

  /** @param {number | null} after */
  async #load(after) {
    const operation = this.page === "waiting" ? "waiting.list" : "message.list";
    this.#more.disabled = true;
    try {
      const page = await call(operation, { ...this.choice, after, limit: PAGE_ITEMS }, this.signal);
      this.#messages = after === null ? page.items : this.#messages.concat(page.items);
      this.#next = page.next;
    } catch (error) {
      this.table.show(this.#messages, problem(error));
      report(error);
      return;
    } finally {
      this.#more.disabled = false;
    }
    this.#more.hidden = this.#next === null;
    this.#total.textContent = `${this.#next === null ? "" : "More than "}${counted(this.#messages.length, "message")} `;
    fill(this.#buttons, ...this.#actionButtons(this.#messages, this.choice, " all"));
    this.#open(after === null ? this.#messages[0]?.id : this.#openId);
  }

  /** @param {number | undefined} id */
  async #open(id) {
    const { queue } = this.choice;
    const focused = this.table.element.querySelector("tr:focus-within");
    this.#openId = id;
    this.table.show(this.#messages, "No messages.");
    focused?.querySelector("button")?.focus();
    this.#pane.hidden = id === undefined;
    this.#opening.abort();
    this.#opening = new AbortController();
    if (id === undefined) return;
    const signal = AbortSignal.any([this.signal, this.#opening.signal]);
    this.#pane.replaceChildren(h("p", "empty", "Loading…"));
    try {
      const message = await call("message.get", { queue, id }, signal);
      this.#pane.replaceChildren(
        ...preview(message, this.#actionButtons([message], { queue, ids: [id] }, "")),
      );
    } catch (error) {
      if (!signal.aborted) this.#pane.replaceChildren(h("p", "empty", problem(error)));
    }
  }
}

/** @type {import("./main.js").Page} */
export function messagesPage(root, parameters, signal) {
  new MessagesPage("messages", parameters, signal).show(root);
}

/** @type {import("./main.js").Page} */
export function waitingPage(root, parameters, signal) {
  new MessagesPage("waiting", parameters, signal).show(root);
}
