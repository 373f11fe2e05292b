import { Refusal, get, post } from "../api.js";
import { commandForm } from "../command.js";
import { h, update } from "../dom.js";
import { ago, href, kinds, millis, moment } from "../format.js";
import { messageList } from "../messages.js";
import { card, confirm, empty, facts, figure, heading, notice, pending, state } from "../parts.js";
import { poll } from "../poll.js";

/** @typedef {import("../types").Answers["terminal"]} Terminal */

/** @type {Record<string, [string, string]>} Each type of event, with its title and tone. */
const happenings = {
  linked: ["Linked to a gateway from", "good"],
  unlinked: ["Link closed:", ""],
  "logged-in": ["Logged in at", "good"],
  "logged-out": ["Session ended:", ""],
  moved: ["Moved from", "warn"],
  refused: ["Refused:", "bad"],
};

/** @param {Terminal} t */
function figures(t) {
  return [
    figure("State", state(t), t.online ? [t.session && "session", t.link ? "link" : "no link"].filter(Boolean).join(" and ") : `last seen ${ago(t.last_seen)}`),
    figure("NAT", kinds[t.kind] ?? t.kind, t.online ? "by its own test" : "when last online"),
    figure("Round trip", millis(t.session?.rtt_ms) || "–", t.session ? "when it last tested its path" : "it has no login session"),
    figure("Linked", t.link ? ago(t.link.since) : "–", t.link ? moment(t.link.since) : "it has no link"),
  ];
}

/** @param {Terminal} t */
function path(t) {
  const address = (/** @type {string | undefined} */ text) => text && h("span", { class: "mono" }, text);
  return facts([
    ["Public address", address(t.public)],
    ["Link from", address(t.link?.from)],
    ["Login server", address(t.session?.server)],
    ["NAT mapping", t.session?.mapping],
    ["NAT filtering", t.session?.filtering],
    ["Verdict", t.verdict ?? (t.session ? "The NAT test has no full verdict. It needs answers from a second server address." : "No NAT test has finished.")],
    ["Why it left", !t.online && t.left],
  ]);
}

/** @param {Terminal} t */
function events(t) {
  if (t.events.length === 0) return empty("No recent events", "The gateway keeps them in memory, since its start.");
  return h("ol", { class: "events", tabindex: 0 }, ...t.events.map((e) => {
    const [title, tone] = happenings[e.type] ?? [e.type, ""];
    return h("li", { class: tone }, h("span", {}, title, " ", h("span", { class: "faint" }, e.detail)), h("time", { title: moment(e.time) }, ago(e.time)));
  }));
}

/** @type {import("../types").Page} */
export function terminal(query, signal) {
  const name = query.get("name") ?? "";
  const [trouble, addresses, recent, mail] = [notice(), pending(), pending(), pending()];
  const totals = h("div", { class: "figures" });
  const question = {
    title: `Disconnect ${name}?`, verb: "Disconnect", danger: true,
    text: "This closes its gateway link, and fails the requests that it is answering. Its mail is kept, and it is free to connect again.",
  };
  const disconnect = h("button", { class: "danger", disabled: true, click: () => confirm(question, async () => {
    await post("disconnect", { name });
    refresh();
    return `Disconnected ${name}.`;
  }) }, "Disconnect");
  const details = h("div", { class: "halves", hidden: true },
    card("Addresses and path", addresses), card("Send a command", commandForm(name, () => refresh())),
    card("Recent events", recent), card("Mailbox", mail));

  const refresh = poll(signal, trouble, async (round) => {
    const t = await get("terminal", { name }, round);
    details.hidden = false;
    disconnect.disabled = !t.link;
    update(totals, ...figures(t));
    update(addresses, path(t));
    update(recent, events(t));
    const { messages, more } = await get("browse", { queue: name, limit: 8 }, round).catch((error) => {
      if (error instanceof Refusal && error.code === "nobody") return { messages: [], more: false };
      throw error;
    });
    update(mail,
      messages.length > 0 ? messageList(messages, mail) : empty("No mail is waiting", "What is sent to it stays here until it is taken."),
      messages.length > 0 && h("a", { class: "onward", href: href("queue", { name }) }, more ? "Browse the rest" : "Browse or purge"));
  });
  return h("div", {}, h("a", { class: "back", href: href("fleet") }, "Fleet"), heading(name, "", disconnect), trouble, totals, details);
}
