// The page of dead letters, grouped by cause, origin and reason.
import { confirmAction, DROP, RETRY } from "./action.js";
import { pages } from "./api.js";
import { button, fill, h, heading, link, place, searchField } from "./dom.js";
import { age, count, counted } from "./format.js";
import { poll, report } from "./poll.js";
import { Table } from "./table.js";

/** @import { Group } from "./api.js" */
/** @import { Column } from "./table.js" */

const GROUPS_MAX = 20_000;
const QUEUES_OFFERED = 8;

const CAUSES = Object.entries({
  attempts: "Out of attempts",
  rejected: "Rejected by a consumer",
  expired: "Expired",
  overflow: "Pushed out of a full queue",
  unroutable: "Had nowhere to go",
  other: "Beyond the 1,000 groups of their queue",
});

/** @param {Group} group */
function isOther(group) {
  return group.origin === "" && group.reason === "other";
}

/**
 * No choice picks out the rest that has no group, so its row leads to the whole queue and has no buttons.
 * @param {Group} group
 * @returns {Record<string, string>}
 */
function choiceOf(group) {
  const { queue, origin, cause, reason } = group;
  return isOther(group) ? { queue } : { queue, origin, cause, reason };
}

/**
 * @param {() => number} largest
 * @param {() => void} changed
 * @returns {Column<Group>[]}
 */
function columns(largest, changed) {
  /** @param {Group} group */
  const actions = (group) =>
    [RETRY, DROP].map((action) =>
      button(`${action.verb}…`, () => confirmAction(action, choiceOf(group), changed), "small"),
    );
  /** @param {Group} group */
  const share = (group) => h("span", "track", place(h("span", "share"), 0, group.count / largest()));
  return [
    {
      title: "Reason",
      className: "wide",
      cell: (group) => link(group.reason || "No reason given", "messages", choiceOf(group)),
    },
    {
      title: "Count",
      className: "number",
      order: (group) => group.count,
      cell: (group) => count(group.count),
    },
    { title: "Share", className: "spark", cell: share },
    { title: "Failed on", className: "name", order: (group) => group.origin, cell: (group) => group.origin },
    { title: "Now in", className: "name short", order: (group) => group.queue, cell: (group) => group.queue },
    { title: "First", className: "number", cell: (group) => age(group.first_ms) },
    {
      title: "Last",
      className: "number",
      order: (group) => group.last_ms ?? 0,
      cell: (group) => age(group.last_ms),
    },
    { title: "Actions", className: "actions", cell: (group) => (isOther(group) ? [] : actions(group)) },
  ];
}

/** @param {Group[]} groups */
function sum(groups) {
  return groups.reduce((total, group) => total + group.count, 0);
}

/** @type {import("./main.js").Page} */
export function groupsPage(root, parameters, signal) {
  const about = parameters.get("about");
  const search = searchField("Filter by reason or queue");
  const summary = h("p", "muted");
  const offer = h("p", "offer muted");
  const nothing = h("p", { className: "card empty", hidden: true });
  /** @type {Group[]} */
  let groups = [];
  let largest = 1;
  const sections = CAUSES.map(([cause, title]) => {
    const layout = columns(
      () => largest,
      () => refresh().catch(report),
    );
    const table = new Table(layout, (group) => JSON.stringify(choiceOf(group)), layout[1]);
    const total = h("span", "badge");
    const element = h(
      "section",
      { className: "card flush", hidden: true },
      h("h2", "", title, total),
      table.element,
    );
    return { cause, table, total, element };
  });

  function draw() {
    const wanted = search.value.toLowerCase();
    const chosen = groups.filter((group) =>
      `${group.reason}\n${group.origin}\n${group.queue}`.toLowerCase().includes(wanted),
    );
    const queues = [...new Set(groups.map((group) => group.queue))].slice(0, QUEUES_OFFERED);
    largest = chosen.reduce((most, group) => Math.max(most, group.count), 1);
    for (const { cause, table, total, element } of sections) {
      const own = chosen.filter((group) => (isOther(group) ? "other" : group.cause) === cause);
      element.hidden = own.length === 0;
      total.textContent = count(sum(own));
      table.show(own, "");
    }
    nothing.hidden = chosen.length > 0;
    nothing.textContent = groups.length > 0 ? "No group matches." : "No dead letters.";
    fill(
      summary,
      `${counted(sum(chosen), "message")} in ${counted(chosen.length, "group")}`,
      about !== null && ` from or in ${about}`,
    );
    fill(
      offer,
      queues.length > 0 &&
        (wanted ? `Search the messages themselves for “${search.value}” in` : "See every message in"),
      ...queues.map((queue) => link(queue, "messages", wanted ? { queue, search: search.value } : { queue })),
    );
  }

  async function refresh() {
    /** @type {Group[]} */
    let fresh = [];
    for await (const items of pages("dlq.list", {}, signal)) {
      fresh = fresh.concat(
        items.filter((group) => about === null || about === group.origin || about === group.queue),
      );
      if (fresh.length >= GROUPS_MAX) break;
    }
    groups = fresh;
    draw();
    return groups.length;
  }

  search.oninput = draw;
  root.append(
    heading([h("h1", "", "Dead letters"), summary], search),
    ...sections.map(({ element }) => element),
    nothing,
    offer,
  );
  poll(signal, refresh);
}
