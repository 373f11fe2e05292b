// The banner of open SOS calls, which is above every page. The gateway stores which are open, so the browser stores nothing.

import { get, post, session } from "./api.js";
import { confirm } from "./dialog.js";
import { h, update } from "./dom.js";
import { ago, count, href, moment, place } from "./format.js";
import { poll } from "./poll.js";

/** @typedef {import("./types").Terminal} Terminal */

const MAX_LISTED = 3;
const MAX_FETCHED = 500;
const OLD_POSITION_MS = 300000;
const TITLE_PREFIX = "SOS · ";

/** The last answer, and whose it is. The next page starts from it, so that the banner does not flicker. */
let latest = { token: "", terminals: /** @type {Terminal[]} */ ([]), matching: 0 };

/** Returns the names of the trackers that have an open SOS. */
export const openSOS = () => new Set(latest.terminals.map((t) => t.name));

/**
 * Asks, and then closes the SOS that was raised at the given time. A later one stays open.
 * @param {string} name
 * @param {string} sos
 */
export function acknowledge(name, sos) {
  const text = `It was raised on ${moment(sos)}. Acknowledge it once someone is dealing with it. ` +
    "It then leaves everyone's console, and the audit trail records who did so.";
  confirm({ title: `Acknowledge the SOS of ${name}?`, text, verb: "Acknowledge" }, async () => {
    await post("acknowledge", { name, sos });
    dispatchEvent(new Event("acknowledged"));
    return `Acknowledged the SOS of ${name}.`;
  });
}

/**
 * Returns where a tracker is. An SOS may come without a fix, so the age of an old position is given too.
 * @param {Terminal} t
 */
function whereabouts({ position: p }) {
  if (!p) return "no known position";
  const isOld = Date.now() - Date.parse(p.received ?? "") > OLD_POSITION_MS;
  return isOld ? `was at ${place(p)} ${ago(p.received)}` : `${p.valid ? "at" : "no fix, last at"} ${place(p)}`;
}

/** @param {Terminal} t */
function row(t) {
  const sos = t.tracker?.sos;
  return h("li", {},
    h("a", { href: href("terminal", { name: t.name }) }, t.name),
    h("span", { title: moment(sos) }, ago(sos), " · ", whereabouts(t)),
    session.mayOperate() && h("button", { name: "acknowledge", value: t.name, "data-sos": sos }, "Acknowledge"));
}

/**
 * Returns the banner. It keeps polling in a hidden tab, whose title then shows an SOS.
 * @param {AbortSignal} signal
 */
export function sosBanner(signal) {
  if (latest.token !== session.token()) latest = { token: session.token(), terminals: [], matching: 0 };
  const list = h("ul", { click: (/** @type {Event} */ { target }) => {
    if (target instanceof HTMLButtonElement) acknowledge(target.value, target.dataset.sos ?? "");
  } });
  // Only the headline is an alert, or a screen reader would repeat each row as its age changes.
  const headline = h("strong", { role: "alert" });
  const calls = h("section", { class: "sos", "aria-label": "Open SOS", hidden: true }, headline, list);
  const failure = h("p", { class: "sos-failure" });

  function show() {
    const { terminals, matching } = latest;
    const unlisted = matching - MAX_LISTED;
    calls.hidden = terminals.length === 0;
    update(headline, matching > 1 ? `${count(matching)} SOS` : "SOS");
    update(list, ...terminals.slice(0, MAX_LISTED).map(row),
      unlisted > 0 && h("li", {}, h("a", { href: href("fleet", { where: "sos" }) }, `See ${count(unlisted)} more`)));
    const title = document.title.startsWith(TITLE_PREFIX) ? document.title.slice(TITLE_PREFIX.length) : document.title;
    document.title = calls.hidden ? title : TITLE_PREFIX + title;
  }

  const refresh = poll(signal, failure, async (round) => {
    const { terminals, matching } = await get("fleet", { where: "sos", limit: MAX_FETCHED }, round);
    const raised = (/** @type {Terminal} */ t) => Date.parse(t.tracker?.sos ?? "");
    latest = { ...latest, terminals: terminals.sort((a, b) => raised(b) - raised(a)), matching };
    show();
  }, { whileHidden: true });
  addEventListener("acknowledged", refresh, { signal });
  show();
  return h("header", { class: "alarms" }, calls, failure);
}
