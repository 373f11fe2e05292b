// Modal dialogs that ask before something is done.

import { sentence } from "./api.js";
import { h, update } from "./dom.js";
import { notice, toast } from "./parts.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} text
 * @property {string} verb the caption of the button that agrees
 * @property {boolean} [danger]
 * @property {HTMLElement} [fields] what the user fills in first
 */

/**
 * Shows a question. The focus starts in its first field or, if it has none, on Cancel.
 * @param {Question} question
 * @param {() => void} onAgree
 */
export function ask({ title, text, verb, danger, fields }, onAgree) {
  const errorNotice = notice();
  const output = h("output", {});
  const yes = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const no = h("button", { type: "button", autofocus: !fields, click: () => dialog.close() }, "Cancel");
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    if (!yes.disabled) onAgree();
  };
  const prompt = h("div", {}, h("p", {}, text), fields);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() },
    h("form", { submit }, h("h2", {}, title), prompt, output, errorNotice, h("div", { class: "actions" }, no, yes)));
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  return { dialog, prompt, output, errorNotice, yes, no };
}

/**
 * Shows a question. If the user agrees, it calls act, and shows the result or the error.
 * @param {Question} question
 * @param {() => Promise<string>} act
 */
export function confirm(question, act) {
  const { dialog, errorNotice, yes } = ask(question, () => {
    yes.disabled = true;
    act()
      .then((outcome) => {
        dialog.close();
        toast(outcome);
      }, (error) => update(errorNotice, sentence(error)))
      .finally(() => (yes.disabled = false));
  });
}
