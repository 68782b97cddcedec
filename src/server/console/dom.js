// Elements are built from nodes and text, never from markup, so nothing that a client wrote can become script.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
function present(children) {
  return children.filter((child) => typeof child === "string" || child instanceof Node);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties or just its classes
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  if (properties)
    Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Node} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Replaces only the children that differ, so that a refresh leaves focus and selected text alone.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, className = "") {
  return h("button", { type: "button", className, onclick }, label);
}

/**
 * @param {string} page
 * @param {Record<string, string>} parameters
 */
export function addressOf(page, parameters) {
  return `#/${page}?${new URLSearchParams(parameters)}`;
}

/**
 * @param {string} label
 * @param {string} page
 * @param {Record<string, string>} parameters
 */
export function link(label, page, parameters, className = "") {
  return h("a", { href: addressOf(page, parameters), className }, label);
}

/** @param {string} label */
export function searchField(label, value = "") {
  return h("input", { type: "search", placeholder: label, ariaLabel: label, value, spellcheck: false });
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", "card", h("h2", "", title), ...children);
}

/**
 * @param {Child[]} title
 * @param {...Child} tools
 */
export function heading(title, ...tools) {
  return h("div", "heading", h("div", "", ...title), h("div", "tools", ...tools));
}

/**
 * Gives an element a place on its track, in fractions of the track's width.
 * @param {HTMLElement} element
 * @param {number} start
 * @param {number} length
 */
export function place(element, start, length) {
  element.style.left = `${(100 * start).toFixed(2)}%`;
  element.style.width = `${(100 * length).toFixed(2)}%`;
  return element;
}
