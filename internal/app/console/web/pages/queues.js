import { get } from "../api.js";
import { h, update } from "../dom.js";
import { bytes, count, href } from "../format.js";
import { Pager, badge, card, empty, heading, notice, pending, search, table } from "../parts.js";
import { poll } from "../poll.js";

export const DEAD_LETTERS = "queue:dead-letters";

/** @param {string} name */
export function kindOf(name) {
  if (name === DEAD_LETTERS) return "Dead letters";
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
  const [trouble, list] = [notice(), pending()];
  const pager = new Pager(() => refresh());
  const words = search("Search by name", query.get("search") ?? "", () => {
    history.replaceState(null, "", href("queues", { search: words.field.value }));
    pager.rewind();
    refresh();
  });
  const refresh = poll(signal, trouble, async (round) => {
    const page = await get("queues", { search: words.field.value, after: pager.cursor }, round);
    const deepest = Math.max(1, ...page.queues.map((q) => q.messages));
    pager.show(page.queues.length, page.more && page.queues.at(-1)?.name, page.matching);
    update(list, page.queues.length === 0 ? empty(words.field.value ? "No queue matches" : "No queue yet", "A queue is made by its first message. A mailbox is listed while it holds mail.") : table(
      [["Name", "name"], ["Kind", "wide"], ["", "wide bar"], ["Depth", "number"], ["Size", "number wide"], ["In progress", "number wide"], ["Consumers", "number"]],
      page.queues.map((q) => row(q, deepest))));
  });
  return h("div", {},
    heading("Queues", "Queues, durable subscriptions, and the mailboxes that hold mail."), trouble,
    card("", h("div", { class: "toolbar" }, words.box, pager.element), list));
}
