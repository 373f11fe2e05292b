// The fields of a message to terminals, and the form that sends one terminal a message.

import { post, sentence } from "./api.js";
import { fill, h } from "./dom.js";
import { millis } from "./format.js";
import { bodyText } from "./messages.js";
import { choice, field } from "./parts.js";

/** @type {Record<string, string[]>} The message types that each built-in tracker protocol accepts. */
const commandTypes = { jt808: ["locate", "text", "parameters", "track", "status"], gt06: ["locate", "command", "status"] };

/** @param {string} name */
export const isTracker = (name) => Object.keys(commandTypes).some((protocol) => name.startsWith(`${protocol}/`));

/** @param {string[]} names of the terminals that the message is for */
export function commandFields(names) {
  const types = Object.entries(commandTypes).find(([protocol]) => names.every((name) => name.startsWith(`${protocol}/`)))?.[1] ?? [];
  const type = field({ name: "type", list: "types", placeholder: types[0] ?? "Optional" });
  const modes = /** @type {[string, string][]} */ ([
    ["request", "Request a reply"], ["send", "Store in its mailbox"], ["notify", "Notify, only if online"],
  ]);
  const mode = choice("Delivery", modes, "request", () => {});
  const body = h("textarea", { name: "body", rows: 2, spellcheck: "false", keydown: (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) body.form?.requestSubmit();
  } });
  return {
    mode,
    message: () => ({ type: type.value.trim() || types[0], body: body.value }),
    elements: [
      h("label", {}, "Type", type), h("label", {}, "Delivery", mode), h("label", { class: "whole" }, "Body", body),
      h("datalist", { id: "types" }, ...types.map((value) => h("option", { value }))),
    ],
  };
}

/**
 * @param {string} to
 * @param {() => void} onSent
 */
export function commandForm(to, onSent) {
  const fields = commandFields([to]);
  const { mode } = fields;
  const outcome = h("output", {});
  let busy = false;
  mode.addEventListener("change", () => fill(outcome));

  async function deliver() {
    const message = { to, ...fields.message() };
    const began = performance.now();
    if (mode.value === "request") {
      const reply = await post("request", message);
      return [h("small", {}, `Reply in ${millis(performance.now() - began)}`), h("pre", {}, bodyText(reply) || "(no body)")];
    }
    await post(mode.value === "send" ? "send" : "notify", message);
    const confirmation = mode.value === "send"
      ? "Stored. It stays in the mailbox until the terminal consumes it."
      : "Notified. A notification has no receipt.";
    return [h("p", { class: "notice good" }, confirmation)];
  }

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    fill(outcome, h("small", { class: "loading" }, "Waiting…"));
    fill(outcome, ...await deliver().catch((error) => [h("p", { class: "notice" }, sentence(error))]).finally(() => (busy = false)));
    onSent();
  }

  return h("form", { class: "command", submit }, ...fields.elements,
    h("div", { class: "actions whole" }, h("button", { class: "primary" }, "Send"), h("small", {}, "or Ctrl+Enter")), outcome);
}
