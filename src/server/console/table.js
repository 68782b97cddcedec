import { button, fill, h } from "./dom.js";
import { count } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {(row: Row) => number | string} [order] makes it sortable; numbers go from high to low
 * @property {string} [className]
 */

const PAGE_ROWS = 100;

/**
 * Only one page is ever in the document, and its rows are kept between refreshes. The first link or button of
 * a row stands for the whole row.
 * @template Row
 */
export class Table {
  /** @type {Row[]} */
  #rows = [];
  /** @type {Map<string | number, HTMLTableRowElement>} */
  #shown = new Map();
  /** @type {Column<Row> | undefined} */
  #sorted;
  #reversed = false;
  #start = 0;
  #head = h("tr", "");
  #body = h("tbody", "");
  #range = h("span", "muted");
  #previous = button("Previous", () => this.#turn(-PAGE_ROWS));
  #next = button("Next", () => this.#turn(PAGE_ROWS));
  #pager = h("div", { className: "pager", hidden: true }, this.#range, this.#previous, this.#next);
  #empty = h("p", "empty", "Loading…");

  /**
   * @param {Column<Row>[]} columns
   * @param {(row: Row) => string | number} keyOf
   * @param {Column<Row>} [sorted]
   */
  constructor(columns, keyOf, sorted) {
    this.columns = columns;
    this.keyOf = keyOf;
    this.#sorted = sorted;
    for (const column of columns) {
      const title = column.order ? button(column.title, () => this.#sortBy(column), "sort") : column.title;
      this.#head.append(h("th", { scope: "col", className: column.className ?? "" }, title));
    }
    this.#body.onclick = clickRow;
    this.#body.onkeydown = moveFocus;
    const table = h("table", "rows", h("thead", "", this.#head), this.#body);
    this.element = h("div", "", h("div", "scroll", table), this.#empty, this.#pager);
  }

  /**
   * @param {Row[]} rows
   * @param {string} whenEmpty
   */
  show(rows, whenEmpty) {
    this.#rows = rows;
    this.#empty.textContent = whenEmpty;
    this.#empty.hidden = rows.length > 0;
    this.#draw();
  }

  /** @param {Column<Row>} column */
  #sortBy(column) {
    this.#reversed = column === this.#sorted && !this.#reversed;
    this.#sorted = column;
    this.#start = 0;
    this.#draw();
  }

  /** @param {number} step */
  #turn(step) {
    this.#start += step;
    this.#draw();
    firstControl(this.#body)?.focus();
  }

  #ordered() {
    const order = this.#sorted?.order;
    if (!order) return this.#rows;
    const keyed = this.#rows.map((row) => ({ row, key: order(row) }));
    const rising = (typeof keyed[0]?.key === "string") !== this.#reversed;
    keyed.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key === rising ? -1 : 1));
    this.columns.forEach((column, i) => {
      this.#head.cells[i].ariaSort = column !== this.#sorted ? null : rising ? "ascending" : "descending";
    });
    return keyed.map(({ row }) => row);
  }

  #draw() {
    const total = this.#rows.length;
    if (this.#start >= total) this.#start = 0;
    const end = Math.min(this.#start + PAGE_ROWS, total);
    const focused = document.activeElement;
    const former = this.#shown;

    this.#shown = new Map();
    for (const row of this.#ordered().slice(this.#start, end)) {
      const element = former.get(this.keyOf(row)) ?? h("tr", "");
      const there = this.#body.rows[this.#shown.size];
      fill(
        element,
        ...this.columns.map(({ className, cell }) => h("td", className ?? "", ...[cell(row)].flat())),
      );
      if (there !== element) this.#body.insertBefore(element, there ?? null);
      this.#shown.set(this.keyOf(row), element);
    }
    while (this.#body.rows.length > this.#shown.size) this.#body.deleteRow(-1);
    // A row that has moved has lost the focus.
    if (focused instanceof HTMLElement && focused !== document.activeElement)
      focused.focus({ preventScroll: true });
    this.#pager.hidden = total <= PAGE_ROWS;
    this.#range.textContent = `${count(this.#start + 1)}–${count(end)} of ${count(total)}`;
    this.#previous.disabled = this.#start === 0;
    this.#next.disabled = end === total;
  }
}

/**
 * @param {ParentNode | null | undefined} parent
 * @returns {HTMLElement | null | undefined}
 */
export function firstControl(parent) {
  return parent?.querySelector("a, button");
}

/** @param {MouseEvent} event */
function clickRow(event) {
  const target = /** @type {Element} */ (event.target);
  if (target.closest("a, button") || getSelection()?.type === "Range") return;
  firstControl(target.closest("tr"))?.focus();
  firstControl(target.closest("tr"))?.click();
}

/**
 * From the end of a row, Tab leaves the table: the browser moves on from the last control of all.
 * @param {KeyboardEvent} event
 */
function skipOtherRows(event) {
  const target = /** @type {Element} */ (event.target);
  const edge = (/** @type {string} */ part) =>
    /** @type {HTMLElement} */ (
      [...(target.closest(part)?.querySelectorAll("a, button") ?? [])].at(event.shiftKey ? 0 : -1)
    );
  if (target === edge("tr")) edge("tbody").focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const row = /** @type {Element} */ (event.target).closest("tr");
  if (event.key === "Tab") skipOtherRows(event);
  /** @type {Record<string, Element | null | undefined>} */
  const targets = {
    ArrowDown: row?.nextElementSibling,
    ArrowUp: row?.previousElementSibling,
    Home: row?.parentElement?.firstElementChild,
    End: row?.parentElement?.lastElementChild,
  };
  if (!(event.key in targets)) return;
  event.preventDefault();
  firstControl(targets[event.key])?.focus();
}
