// The editor of a terminal's desired settings, which are the retained value of one topic.

import { post, sentence, session } from "./api.js";
import { confirm } from "./dialog.js";
import { h, update } from "./dom.js";
import { ago, moment, user } from "./format.js";
import { bodyText } from "./messages.js";
import { empty, notice, toast } from "./parts.js";

/** @typedef {import("./types").Answers["retained"]} Retained */

/**
 * Throws if the text starts as a JSON object, and is not one. Settings may have any other form.
 * @param {string} text
 */
function checkSettings(text) {
  if (text === "") throw new Error("there is nothing to save; Clear deletes the settings");
  try {
    if (text.trimStart().startsWith("{")) JSON.parse(text);
  } catch (error) {
    throw new Error(`this is not valid JSON, so it was not saved: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {() => void} onChange */
export function desiredEditor(onChange) {
  let topic = "";
  /** The text that the user started from. While the field differs from it, a refresh leaves the field alone. */
  let base = "";
  const [errorNotice, conflict] = [notice(), h("p", { class: "notice warn", role: "status" })];
  const about = h("small", {});
  const view = h("div", {});
  const text = h("textarea", {
    name: "desired", rows: 5, spellcheck: "false", "aria-label": "Desired settings", placeholder: `Any text, such as {"volume": 7}`,
  });

  /** @param {string} body */
  async function store(body) {
    await post("send", { to: topic, body, retain: true });
    base = body;
    update(errorNotice);
    onChange();
  }

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    try {
      checkSettings(text.value);
      await store(text.value);
      toast("Saved the desired settings.");
    } catch (error) {
      update(errorNotice, sentence(error));
    }
  }

  const clear = h("button", { type: "button", class: "danger", click: () => confirm({
    title: "Clear the desired settings?", verb: "Clear", danger: true, text: `This deletes the value of ${topic}, and tells its subscribers.`,
  }, async () => {
    await store("");
    text.value = "";
    return "Cleared the desired settings.";
  }) }, "Clear");
  const form = h("form", { submit }, text, conflict, errorNotice, h("div", { class: "actions" }, h("button", { class: "primary" }, "Save"), clear));
  const element = h("div", { class: "desired", hidden: true }, about, view, session.mayOperate() && form);

  /** @param {Retained} retained */
  function show({ desired, desired_topic }) {
    topic = desired_topic;
    element.hidden = false;
    clear.disabled = !desired;
    update(about, h("code", {}, topic), desired && h("span", { title: moment(desired.time) }, ` Set by ${user(desired.from)}, ${ago(desired.time)}`));
    const isBinary = desired && desired.body === undefined;
    if (isBinary || !session.mayOperate()) update(view, desired ? h("pre", {}, bodyText(desired)) : empty("None are set"));
    else update(view);

    const stored = (desired?.body ?? "").replace(/\r\n?/g, "\n"); // as a textarea holds it
    if (text.value === base && stored !== base) text.value = stored;
    if (text.value === stored) base = stored;
    update(conflict, stored !== base && "The settings have changed since you began to edit. Saving replaces that change.");
  }
  return { element, show };
}
