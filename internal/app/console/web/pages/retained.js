import { get, post, session } from "../api.js";
import { confirm } from "../dialog.js";
import { h, update } from "../dom.js";
import { href, plural } from "../format.js";
import { messageList } from "../messages.js";
import { Pager, card, empty, heading, notice, pending } from "../parts.js";
import { poll } from "../poll.js";

/** @type {import("../types").Page} */
export function retained(query, signal) {
  let pattern = query.get("pattern") || "topic:*";
  const [errorNotice, list] = [notice(), pending()];
  const pager = new Pager(() => refresh());
  const field = h("input", {
    class: "mono", name: "pattern", value: pattern, maxlength: 256, autocomplete: "off", spellcheck: "false",
    placeholder: "A topic or a pattern, such as topic:doors/*/state", "aria-label": "Topic or pattern", "aria-keyshortcuts": "/",
  });

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    pattern = `topic:${field.value.trim().replace(/^topic:/, "") || "*"}`;
    field.value = pattern;
    history.replaceState(null, "", href("retained", { pattern }));
    pager.rewind();
    refresh();
  }

  const clear = () => confirm({
    title: `Clear ${pattern}?`, verb: "Clear", danger: true,
    text: "This deletes the retained value of every topic that matches, and tells their subscribers. It cannot be undone.",
  }, async () => {
    const { count } = await post("purge", { queue: pattern });
    pager.rewind();
    refresh();
    return `Cleared ${plural(count, "value")}.`;
  });

  const refresh = poll(signal, errorNotice, async (round) => {
    const offset = Number(pager.cursor);
    const { messages, more } = await get("browse", { queue: pattern, offset }, round);
    pager.show(messages.length, more && String(offset + messages.length));
    update(list, messages.length > 0 ? messageList(messages, list)
      : empty("No retained value matches", "A message that is sent with --retain becomes its topic's value."));
  });
  return h("div", {},
    h("a", { class: "back", href: href("queues") }, "Queues"),
    heading("Retained values", "The latest value of each topic that has one.",
      session.isAdmin() && h("button", { class: "danger", click: clear }, "Clear")),
    errorNotice,
    card("", h("div", { class: "toolbar" }, h("form", { submit }, field, h("button", { class: "primary" }, "Show")), pager.element), list));
}
