// The entry point and router. It shows the sign-in form, or the page that the URL's fragment names.

import { get, sentence, session } from "./api.js";
import { fill, h } from "./dom.js";
import { href, user } from "./format.js";
import { audit } from "./pages/audit.js";
import { fleet } from "./pages/fleet.js";
import { map } from "./pages/map.js";
import { overview } from "./pages/overview.js";
import { queue } from "./pages/queue.js";
import { queues } from "./pages/queues.js";
import { refused } from "./pages/refused.js";
import { retained } from "./pages/retained.js";
import { signIn } from "./pages/signin.js";
import { terminal } from "./pages/terminal.js";
import { tokens } from "./pages/tokens.js";
import { icon, iconButton } from "./parts.js";
import { sosBanner } from "./sos.js";

/** @type {["overview" | "fleet" | "queues" | "map" | "refused" | "audit" | "tokens", string][]} */
const sections = [
  ["overview", "Overview"], ["fleet", "Fleet"], ["queues", "Queues"], ["map", "Map"], ["refused", "Refused"], ["audit", "Audit"], ["tokens", "Tokens"],
];

/** @type {Map<string, [import("./types").Page, string]>} Each page, with its section. */
const pages = new Map([
  ["overview", [overview, "overview"]],
  ["fleet", [fleet, "fleet"]],
  ["terminal", [terminal, "fleet"]],
  ["queues", [queues, "queues"]],
  ["queue", [queue, "queues"]],
  ["retained", [retained, "queues"]],
  ["map", [map, "map"]],
  ["refused", [refused, "refused"]],
  ["audit", [audit, "audit"]],
  ["tokens", [tokens, "tokens"]],
]);

/** @param {string} page */
function isAllowed(page) {
  if (page === "audit") return session.scope().length === 0;
  return !["tokens", "refused"].includes(page) || session.isAdmin();
}

/** Aborted when the user leaves the current page, which stops that page's polling. */
let currentPage = new AbortController();

function switchTheme() {
  const theme = getComputedStyle(document.body).colorScheme === "dark" ? "light" : "dark";
  const isSystemTheme = matchMedia(`(prefers-color-scheme: ${theme})`).matches;
  localStorage.setItem("theme", isSystemTheme ? "" : theme);
  applyTheme();
}

function applyTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = localStorage.getItem("theme") || (dark ? "dark" : "light");
  dispatchEvent(new Event("theme")); // the map's canvas must redraw, because CSS does not style its content
}

/**
 * Shows the link to a page only if that has content. The last answer is stored, so that the link does not flicker.
 * @param {string} page
 * @param {Promise<boolean>} hasContent
 */
function offer(page, hasContent) {
  const key = `offer-${page}`;
  const show = () => document.querySelector(`nav a[href='#/${page}']:not([aria-current])`)?.toggleAttribute("hidden", !localStorage.getItem(key));
  show();
  hasContent.then((yes) => {
    localStorage.setItem(key, yes ? "yes" : "");
    show();
  }, () => {}); // the page itself shows what is wrong
}

/** @param {AbortSignal} signal */
function offerTrackerPages(signal) {
  offer("map", get("overview", { since: Number.MAX_SAFE_INTEGER }, signal).then(({ devices }) => devices > 0));
  if (isAllowed("refused")) offer("refused", get("refused", { limit: 1 }, signal).then(({ matching }) => matching > 0));
}

/** @param {string} current */
function navigation(current) {
  const links = sections.filter(([page]) => isAllowed(page)).map(([page, title]) =>
    h("a", { href: href(page), "aria-current": page === current && "page" }, icon(page), title));
  const rights = session.name() === "mooring/console" ? location.host : [session.role(), ...session.scope()].join(" · ");
  return h("aside", {},
    h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Mooring"),
    h("nav", { "aria-label": "Pages" }, ...links),
    h("div", { class: "account" },
      h("span", { title: rights }, h("strong", {}, user(session.name())), rights),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", () => session.end(""))));
}

/** @param {string} reason shown on the sign-in form, if the user has to sign in */
async function route(reason = "") {
  const ticket = location.hash.match(/^#ticket=(.*)/)?.[1];
  if (ticket !== undefined) {
    history.replaceState(null, "", href("overview"));
    reason = await session.begin({ ticket }).then(() => "", sentence);
  }
  currentPage.abort();
  currentPage = new AbortController();
  if (!session.token()) {
    document.title = "Sign in · Mooring";
    fill(document.body, signIn(reason, route)).querySelector("input")?.focus();
    return;
  }
  const [, name, query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const [page, section] = (isAllowed(name) && pages.get(name)) || [overview, "overview"];
  const main = h("main", {}, page(new URLSearchParams(query), currentPage.signal));
  fill(document.body, navigation(section), main, h("div", { class: "toasts", role: "status" }));
  offerTrackerPages(currentPage.signal);
  document.title = `${main.querySelector("h1")?.textContent} · Mooring`;
  main.prepend(sosBanner(currentPage.signal));
  scrollTo(0, 0);
  main.querySelector("h1")?.focus();
}

addEventListener("hashchange", () => route());
addEventListener("signedout", (event) => route(/** @type {CustomEvent<string>} */ (event).detail));
addEventListener("storage", (event) => (event.key === "theme" ? applyTheme() : event.key === "token" && route()));
addEventListener("keydown", (event) => {
  /** @type {HTMLElement | null} */
  const field = document.querySelector("[aria-keyshortcuts='/']");
  if (event.key === "/" && field && !document.activeElement?.matches("input, textarea")) {
    event.preventDefault();
    field.focus();
  }
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
applyTheme();
route();
