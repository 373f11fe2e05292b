// The fields of a message to terminals, and the form that sends one terminal a message.

import { post, sentence } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { millis } from "./format.js";
import { bodyText } from "./messages.js";
import { choice, field } from "./parts.js";

/** The message types of the built-in tracker protocols. A protocol refuses those that it lacks. */
const trackerTypes = ["locate", "status", "track", "engine-stop", "engine-resume", "reboot", "command", "raw", "text", "parameters"];

/** @type {[string, string][]} The types that have a button, each with its caption. */
const trackerButtons = [["locate", "Locate"], ["status", "Status"], ["reboot", "Reboot"], ["engine-stop", "Stop engine"], ["engine-resume", "Resume engine"]];

/** @type {Map<string, {title: string, text: string, verb: string, danger?: boolean}>} The types that ask first. */
export const trackerWarnings = new Map([
  ["engine-stop", {
    title: "Stop the engine of", verb: "Stop engine", danger: true,
    text: "The tracker cuts the fuel or the ignition. That is dangerous while the vehicle is moving, and not every model waits for it to stand.",
  }],
  ["reboot", { title: "Reboot", verb: "Reboot", text: "The tracker reports nothing until it has started again." }],
]);

/** A mobile network is slow, so a tracker gets longer to answer than the API's default. */
const TRACKER_TIMEOUT = "30s";

/** @param {boolean} forTrackers whether all terminals that the message is for are trackers */
export function commandFields(forTrackers) {
  const types = forTrackers ? trackerTypes : [];
  const type = field({ name: "type", list: "types", placeholder: types[0] ?? "Optional" });
  const modes = /** @type {[string, string][]} */ ([
    ["request", "Request a reply"], ["send", "Store in its mailbox"], ["notify", "Notify, only if online"],
  ]);
  const mode = choice("Delivery", modes, "request", () => {});
  const body = h("textarea", { name: "body", rows: 2, spellcheck: "false", keydown: (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) body.form?.requestSubmit();
  } });
  return {
    type,
    mode,
    message: () => ({ type: type.value.trim() || types[0], body: body.value }),
    elements: [
      h("label", {}, "Type", type), h("label", {}, "Delivery", mode), h("label", { class: "whole" }, "Body", body),
      h("datalist", { id: "types" }, ...types.map((value) => h("option", { value }))),
    ],
  };
}

/**
 * Sends a message, and returns what to show of the result.
 * @param {string} delivery
 * @param {object} message
 */
async function deliver(delivery, message) {
  const began = performance.now();
  if (delivery === "request") {
    const reply = await post("request", message);
    return [h("small", {}, `Reply in ${millis(performance.now() - began)}`), h("pre", {}, bodyText(reply) || "(no body)")];
  }
  await post(delivery === "send" ? "send" : "notify", message);
  const confirmation = delivery === "send"
    ? "Stored. It stays in the mailbox until the terminal consumes it."
    : "Notified. A notification has no receipt.";
  return [h("p", { class: "notice good" }, confirmation)];
}

/**
 * @param {string} to
 * @param {boolean} isTracker
 * @param {() => void} onSent
 */
export function commandForm(to, isTracker, onSent) {
  const fields = commandFields(isTracker);
  const outcome = h("output", {});
  const form = h("form", { class: "command", submit });
  let busy = false;
  fields.mode.addEventListener("change", () => fill(outcome));

  /** @param {boolean} now */
  function setBusy(now) {
    busy = now;
    for (const button of form.querySelectorAll("button")) button.setAttribute("aria-disabled", String(now));
  }

  /** @type {(delivery: string, message: {type: string}) => Promise<void>} */
  async function send(delivery, message) {
    setBusy(true);
    fill(outcome, h("small", { class: "loading" }, "Waiting…"));
    const whole = { to, ...message, timeout: isTracker ? TRACKER_TIMEOUT : undefined };
    fill(outcome, ...await deliver(delivery, whole).catch((error) => [h("p", { class: "notice" }, sentence(error))]));
    setBusy(false);
    onSent();
  }

  /** @type {(delivery: string, message: {type: string}) => void} */
  function askAndSend(delivery, message) {
    if (busy) return;
    const warning = isTracker && trackerWarnings.get(message.type);
    if (!warning) {
      send(delivery, message);
      return;
    }
    const { dialog } = ask({ ...warning, title: `${warning.title} ${to}?` }, () => {
      dialog.close();
      send(delivery, message);
    });
  }

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    askAndSend(fields.mode.value, fields.message());
  }

  // A button always makes a request. A stored command could stop an engine long after anyone wanted that.
  const buttons = trackerButtons.map(([type, caption]) =>
    h("button", { type: "button", name: type, class: trackerWarnings.get(type)?.danger && "danger", click: () => askAndSend("request", { type }) }, caption));
  return fill(form, isTracker && h("div", { class: "actions whole shortcuts" }, ...buttons), ...fields.elements,
    h("div", { class: "actions whole" }, h("button", { class: "primary" }, "Send"), h("small", {}, "or Ctrl+Enter")), outcome);
}
