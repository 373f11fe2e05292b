import { get, post, session } from "../api.js";
import { confirm } from "../dialog.js";
import { fill, h, update } from "../dom.js";
import { bytes, count, href, plural } from "../format.js";
import { messageList } from "../messages.js";
import { Pager, card, choice, empty, figure, heading, notice, pending } from "../parts.js";
import { poll } from "../poll.js";
import { SelectorField } from "../selector.js";
import { DEAD_LETTERS, kindOf } from "./queues.js";

/** @type {import("../types").Page} */
export function queue(query, signal) {
  const name = query.get("name") ?? "";
  let selector = query.get("selector") ?? "";
  let depth = 0;
  let deadLetters = "";
  let holdsDeadLetters = name === DEAD_LETTERS;
  const isTopic = name.startsWith("topic:");
  const views = /** @type {[string, string][]} */ ([["", "Waiting messages"], ["true", "Delayed messages"]]);
  const delayed = choice("Messages to show", views.slice(isTopic ? 1 : 0), isTopic ? "true" : "", () => {
    pager.rewind();
    refresh();
  });
  const [errorNotice, list] = [notice(), pending()];
  const kind = name === DEAD_LETTERS ? "Messages that could not be delivered from their original queues." : kindOf(name);
  const about = h("span", {}, kind);
  const totals = h("div", { class: "figures" });
  const pager = new Pager(() => refresh());
  const where = new SelectorField({ value: selector, example: "site = 'north' AND JMSPriority > 4", verb: "Browse", shortcut: "/" }, () => {
    selector = where.value;
    history.replaceState(null, "", href("queue", { name, selector }));
    pager.rewind();
    refresh();
  });

  /** @type {(done: Promise<{count: number}>, verb: string) => Promise<string>} */
  const reportCount = async (done, verb) => {
    const n = (await done).count;
    pager.rewind();
    refresh();
    return `${verb} ${plural(n, "message")}.`;
  };
  const purge = () => confirm({
    title: `Purge ${name}?`, verb: "Purge", danger: true,
    text: `This deletes all of its messages, now ${plural(depth, "message")}${selector && ", whether or not they match the selector"}. ` +
      "It cannot be undone.",
  }, () => reportCount(post("purge", { queue: name }), "Purged"));
  const replay = () => confirm({
    title: "Replay dead letters?", verb: "Replay",
    text: `${holdsDeadLetters ? "All dead letters here" : `The dead letters of ${name}`}${selector && ` that match ${selector}`} ` +
      "go back to their original queues, with their delivery attempts reset.",
  }, () => reportCount(post("replay", holdsDeadLetters ? { from: name, selector } : { origin: name, from: deadLetters, selector }), "Replayed"));
  const replayButton = h("button", { id: "replay", click: replay }, holdsDeadLetters ? "Replay" : "Replay its dead letters");
  /** @param {import("../types").Message} m */
  const remove = (m) => confirm({
    title: "Delete this message?", verb: "Delete", danger: true, text: `Message ${m.id} from ${m.from} will not be delivered. This cannot be undone.`,
  }, () => reportCount(post("remove", { queue: name, id: m.id }), "Deleted"));

  /** @param {AbortSignal} round */
  async function browse(round) {
    const offset = Number(pager.cursor);
    const { messages, more } = await get("browse", { queue: name, selector, offset, delayed: delayed.value }, round);
    if (messages.some((m) => m.origin)) {
      holdsDeadLetters = true;
      update(replayButton, "Replay");
    }
    pager.show(messages.length, more && String(offset + messages.length));
    update(list, messages.length > 0 ? messageList(messages, list, session.isAdmin() ? remove : undefined)
      : selector ? empty("No message matches", "A comparison with a property that a message lacks is never true.")
      : empty("Nothing is waiting here", depth > 0 && !delayed.value && "Delayed messages appear here once they are due."));
  }

  const refresh = poll(signal, errorNotice, async (round) => {
    /** @type {import("../types").Queue} */
    const absent = { name, messages: 0, bytes: 0, unacknowledged: 0, consumers: 0, delayed: 0, groups: 0 };
    const [q = absent] = (await get("queues", { name }, round)).queues;
    depth = q.messages;
    deadLetters = q.dead_letters ?? "";
    update(about, kind, q.topic && `${kind === "Session" ? ", subscribed" : ""} to ${q.topics?.join(", ") ?? q.topic}`, q.selector && `, where ${q.selector}`,
      q.expiry && `, until unused for ${q.expiry}`, q.exclusive && `, consumed only by ${q.exclusive}`,
      q.dead_letters && `, with dead letters in ${q.dead_letters}`);
    update(totals,
      figure("Depth", count(depth)), figure("Size", bytes(q.bytes)),
      figure("In progress", count(q.unacknowledged)), figure("Consumers", count(q.consumers)),
      q.delayed > 0 && figure("Delayed", count(q.delayed)), q.groups > 0 && figure("Groups", count(q.groups)));
    if (where.isFaulty) return;
    await browse(round).catch((error) => {
      where.markFault(error);
      fill(list);
      pager.show(0, false);
    });
  });
  return h("div", {},
    h("a", { class: "back", href: href("queues") }, "Queues"),
    heading(name, about, ...(isTopic || !session.isAdmin() ? [] : [replayButton, h("button", { class: "danger", click: purge }, "Purge")])),
    errorNotice, totals,
    card("",
      h("div", { class: "toolbar" }, where.form, delayed, pager.element),
      where.fault, list));
}
