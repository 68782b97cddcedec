// The frame: login, the choice of page, the theme and the keys that work everywhere.
import { Refusal, call, hasToken, logIn, logOut } from "./api.js";
import { byId, h } from "./dom.js";
import { problem, setClock } from "./format.js";
import { groupsPage } from "./groups.js";
import { messagesPage, waitingPage } from "./messages.js";
import { POLL_MS, report } from "./poll.js";
import { queuePage } from "./queue.js";
import { queuesPage } from "./queues.js";
import { firstControl } from "./table.js";

/**
 * Fills `root`, and keeps it fresh until the signal says that the user has left.
 * @typedef {(root: HTMLElement, parameters: URLSearchParams, signal: AbortSignal) => void} Page
 */

const THEME = "reprise-theme";

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["queue", queuePage],
  ["dead-letters", groupsPage],
  ["messages", messagesPage],
  ["waiting", waitingPage],
]);

const darkPreferred = matchMedia("(prefers-color-scheme: dark)");
const view = byId("view");
let leaving = new AbortController();
let admitted = false;

function clear() {
  leaving.abort();
  leaving = new AbortController();
  view.replaceChildren();
  byId("trouble").hidden = true;
}

function showPage() {
  if (!admitted) return;
  const [, name = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const parameters = new URLSearchParams(query);
  const letters = name === "dead-letters" || parameters.has("cause");
  clear();
  byId("nav-queues").ariaCurrent = letters ? null : "page";
  byId("nav-dead-letters").ariaCurrent = letters ? "page" : null;
  (PAGES.get(name) ?? queuesPage)(view, parameters, leaving.signal);
  document.title = `${view.querySelector("h1")?.textContent} · Reprise`;
  view.focus({ preventScroll: true });
}

function showLogin(complaint = "") {
  const user = h("input", { name: "user", autocomplete: "username", required: true, spellcheck: false });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password" });
  const trouble = h("p", { className: "bad", role: "alert" }, complaint);
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    logIn(user.value, password.value).then(enter, (error) => {
      trouble.textContent = problem(error);
      password.select();
    });
  };
  admitted = false;
  clear();
  byId("identity").textContent = "";
  byId("logout").hidden = true;
  document.title = "Log in · Reprise";
  const fields = [h("label", "", "User", user), h("label", "", "Password", password)];
  const submit = h("button", { type: "submit", className: "primary" }, "Log in");
  view.append(
    h("form", { className: "card login", onsubmit }, h("h1", "", "Log in"), ...fields, trouble, submit),
  );
  user.focus();
}

async function enter() {
  try {
    /** @type {import("./api.js").Info} */
    const info = await call("broker.info", {});
    setClock(info.now_ms);
    byId("identity").textContent = [info.security ? info.user : "security is off", info.name, info.version]
      .filter(Boolean)
      .join(" · ");
    byId("logout").textContent = hasToken() ? "Log out" : "Log in";
    byId("logout").hidden = !info.security;
    admitted = true;
    showPage();
  } catch (error) {
    if (error instanceof Refusal && ["login", "denied"].includes(error.code)) {
      showLogin();
    } else {
      report(error);
      setTimeout(enter, POLL_MS);
    }
  }
}

function isDark() {
  const chosen = localStorage.getItem(THEME);
  return chosen ? chosen === "dark" : darkPreferred.matches;
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  byId("theme").textContent = isDark() ? "Light" : "Dark";
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const search = /** @type {HTMLElement | null} */ (view.querySelector("input[type=search]"));
  const typing = event.target instanceof HTMLInputElement;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const atTop = event.target === search || event.target === view;
  const firstRow =
    event.key === "ArrowDown" && atTop ? firstControl(view.querySelector(".rows tbody tr")) : null;
  const target = event.key === "/" && !typing ? search : firstRow;
  if (!target) return;
  event.preventDefault();
  target.focus();
}

byId("theme").onclick = () => {
  localStorage.setItem(THEME, isDark() ? "light" : "dark");
  applyTheme();
};
// Starting afresh leaves nothing of the former user's in the tab.
byId("logout").onclick = () => (hasToken() ? logOut().finally(() => location.reload()) : showLogin());
addEventListener("loginneeded", () => showLogin("Your login has ended."));
darkPreferred.onchange = applyTheme;
addEventListener("hashchange", showPage);
addEventListener("keydown", onKey);
applyTheme();
enter();
