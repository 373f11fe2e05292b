import { ApiError, get, post } from "../api.js";
import { commandForm } from "../command.js";
import { h, update } from "../dom.js";
import { ago, href, kinds, millis, moment } from "../format.js";
import { messageList } from "../messages.js";
import { card, confirm, empty, facts, figure, heading, notice, pending, state } from "../parts.js";
import { poll } from "../poll.js";

/** @typedef {import("../types").Answers["terminal"]} Terminal */

/** @type {Record<string, [string, string]>} Each type of event, with its title and tone. */
const eventLabels = {
  linked: ["Connected to a gateway from", "good"],
  unlinked: ["Connection closed:", ""],
  "logged-in": ["Logged in at", "good"],
  "logged-out": ["Login session ended:", ""],
  moved: ["Moved from", "warn"],
  refused: ["Refused:", "bad"],
};

/** @param {Terminal} t */
function figures(t) {
  const has = [t.session && "login session", t.link ? "connection" : "no connection"].filter(Boolean).join(" and ");
  return [
    figure("State", state(t), t.online ? has : `last seen ${ago(t.last_seen)}`),
    figure("NAT", kinds[t.kind] ?? t.kind, t.kind === "unknown" ? "it has reported none" : t.online ? "by its own test" : "when last online"),
    figure("Round trip", millis(t.session?.rtt_ms) || "–", t.session ? "when it last tested its path" : "it has no login session"),
    figure("Connected", t.link ? ago(t.link.since) : "–", t.link ? moment(t.link.since) : "it has no gateway connection"),
  ];
}

/** @param {Terminal} t */
function path(t) {
  const address = (/** @type {string | undefined} */ text) => text && h("span", { class: "mono" }, text);
  const noVerdict = t.session
    ? "The NAT test is incomplete. It needs a login server with a second address."
    : "No NAT test has finished.";
  return facts([
    ["Client id", t.client_id],
    ["Public address", address(t.public)],
    ["Connected from", address(t.link?.from)],
    ["Login server", address(t.session?.server)],
    ["NAT mapping", t.session?.mapping],
    ["NAT filtering", t.session?.filtering],
    ["Verdict", t.verdict ?? noVerdict],
    ["Why it left", !t.online && t.left],
  ]);
}

/** @param {Terminal} t */
function events(t) {
  if (t.events.length === 0) return empty("No recent events", "The gateway keeps events in memory, so it has none from before it started.");
  return h("ol", { class: "events", tabindex: 0 }, ...t.events.map((e) => {
    const [title, tone] = eventLabels[e.type] ?? [e.type, ""];
    return h("li", { class: tone },
      h("span", {}, title, " ", h("span", { class: "faint" }, e.detail)),
      h("time", { title: moment(e.time) }, ago(e.time)));
  }));
}

/** @type {import("../types").Page} */
export function terminal(query, signal) {
  const name = query.get("name") ?? "";
  const [errorNotice, addresses, recent, mail] = [notice(), pending(), pending(), pending()];
  const totals = h("div", { class: "figures" });
  const question = {
    title: `Disconnect ${name}?`, verb: "Disconnect", danger: true,
    text: "This closes its gateway connection, and fails the requests that it is answering. " +
      "Its mailbox is kept, and it may connect again.",
  };
  const disconnect = h("button", { class: "danger", disabled: true, click: () => confirm(question, async () => {
    await post("disconnect", { name });
    refresh();
    return `Disconnected ${name}.`;
  }) }, "Disconnect");
  const details = h("div", { class: "halves", hidden: true },
    card("Addresses and path", addresses), card("Send a command", commandForm(name, () => refresh())),
    card("Recent events", recent), card("Mailbox", mail));

  const refresh = poll(signal, errorNotice, async (round) => {
    const t = await get("terminal", { name }, round);
    details.hidden = false;
    disconnect.disabled = !t.link;
    update(totals, ...figures(t));
    update(addresses, path(t));
    update(recent, events(t));
    const { messages, more } = await get("browse", { queue: name, limit: 8 }, round).catch((error) => {
      if (error instanceof ApiError && error.code === "nobody") return { messages: [], more: false };
      throw error;
    });
    update(mail,
      messages.length > 0 ? messageList(messages, mail)
        : empty("No messages are waiting", "Persistent messages stay here until the terminal consumes them."),
      messages.length > 0 && h("a", { class: "onward", href: href("queue", { name }) }, more ? "Browse the rest" : "Browse or purge"));
  });
  return h("div", {}, h("a", { class: "back", href: href("fleet") }, "Fleet"), heading(name, "", disconnect), errorNotice, totals, details);
}
