import { ApiError, get, post, sentence } from "../api.js";
import { fill, h, update } from "../dom.js";
import { bytes, count, href, plural } from "../format.js";
import { messageList } from "../messages.js";
import { Pager, card, choice, confirm, empty, figure, heading, notice, pending } from "../parts.js";
import { poll } from "../poll.js";
import { DEAD_LETTERS, kindOf } from "./queues.js";

/**
 * Shows the selector with its faulty character marked, and puts the caret there.
 * @param {HTMLInputElement} field
 * @param {string} selector
 * @param {ApiError} error
 */
function fault(field, selector, error) {
  const characters = [...selector];
  const at = (error.column ?? 1) - 1;
  const before = characters.slice(0, at).join("");
  if (field.value === selector) field.setSelectionRange(before.length, before.length);
  return [h("pre", {}, before, h("mark", {}, characters[at] ?? " "), characters.slice(at + 1).join("")), h("p", {}, sentence(error))];
}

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
  const faults = h("div", { class: "fault", id: "fault", role: "alert" });
  const pager = new Pager(() => refresh());
  const field = h("input", {
    class: "mono", name: "selector", value: selector, maxlength: 1000, autocomplete: "off", spellcheck: "false",
    placeholder: "Selector, such as site = 'north' AND JMSPriority > 4",
    "aria-label": "Selector", "aria-describedby": "fault", "aria-keyshortcuts": "/",
  });

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    selector = field.value;
    history.replaceState(null, "", href("queue", { name, selector }));
    field.removeAttribute("aria-invalid");
    fill(faults);
    pager.rewind();
    refresh();
  }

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
    update(list, messages.length > 0 ? messageList(messages, list, remove)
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
    if (faults.hasChildNodes()) return;
    await browse(round).catch((error) => {
      if (!(error instanceof ApiError && error.column)) throw error;
      field.setAttribute("aria-invalid", "true");
      fill(faults, ...fault(field, selector, error));
      fill(list);
      pager.show(0, false);
    });
  });
  return h("div", {},
    h("a", { class: "back", href: href("queues") }, "Queues"),
    heading(name, about, ...(isTopic ? [] : [replayButton, h("button", { class: "danger", click: purge }, "Purge")])),
    errorNotice, totals,
    card("",
      h("div", { class: "toolbar" }, h("form", { submit }, field, h("button", { class: "primary" }, "Browse")), delayed, pager.element),
      faults, list));
}
