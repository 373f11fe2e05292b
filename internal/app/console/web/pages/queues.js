import { get } from "../api.js";
import { h, update } from "../dom.js";
import { bytes, count, href } from "../format.js";
import { Pager, badge, card, empty, heading, notice, pending, search, table } from "../parts.js";
import { poll } from "../poll.js";

export const DEAD_LETTERS = "queue:dead-letters";

/** @param {string} name */
export function kindOf(name) {
  if (name === DEAD_LETTERS) return "Dead letters";
  if (name.startsWith("topic:")) return "Delayed";
  if (name.startsWith("durable:") && name.includes("/~")) return name.includes("/~/") ? "Shared subscription" : "Session";
  return name.startsWith("queue:") ? "Queue" : name.startsWith("durable:") ? "Subscription" : "Mailbox";
}

/**
 * @param {import("../types").Queue} q
 * @param {number} deepest
 */
function row(q, deepest) {
  const dead = q.name === DEAD_LETTERS;
  return [
    h("a", { href: href("queue", { name: q.name }) }, q.name),
    badge(kindOf(q.name), dead && q.messages > 0 ? "bad" : ""),
    h("progress", { value: q.messages, max: deepest, "aria-hidden": "true" }),
    count(q.messages), bytes(q.bytes), count(q.unacknowledged),
    q.consumers === 0 && q.messages > 0 && !dead ? badge("None", "warn") : count(q.consumers),
  ];
}

/** @type {import("../types").Page} */
export function queues(query, signal) {
  const [errorNotice, list] = [notice(), pending()];
  const pager = new Pager(() => refresh());
  const searchBox = search("Search by name", query.get("search") ?? "", () => {
    history.replaceState(null, "", href("queues", { search: searchBox.field.value }));
    pager.rewind();
    refresh();
  });
  const refresh = poll(signal, errorNotice, async (round) => {
    const page = await get("queues", { search: searchBox.field.value, after: pager.cursor }, round);
    const deepest = Math.max(1, ...page.queues.map((q) => q.messages));
    pager.show(page.queues.length, page.more && page.queues.at(-1)?.name, page.matching);
    if (page.queues.length === 0) {
      update(list, empty(searchBox.field.value ? "No queue matches" : "No queue yet",
        "A queue is created by its first message. A mailbox or an MQTT session is listed while it holds messages."));
      return;
    }
    update(list, table(
      [
        ["Name", "name"], ["Kind", "wide"], ["", "wide bar"], ["Depth", "number"], ["Size", "number wide"],
        ["In progress", "number wide"], ["Consumers", "number"],
      ],
      page.queues.map((q) => row(q, deepest))));
  });
  return h("div", {},
    heading("Queues", "Queues, durable subscriptions, and the mailboxes and MQTT sessions that hold messages.",
      h("button", { id: "retained", click: () => location.assign(href("retained")) }, "Retained values")),
    errorNotice,
    card("", h("div", { class: "toolbar" }, searchBox.box, pager.element), list));
}
