// The field for a selector, which marks a mistake at its column.

import { ApiError, sentence } from "./api.js";
import { fill, h } from "./dom.js";

export class SelectorField {
  /**
   * @param {{value: string, example: string, verb: string, shortcut?: string}} options
   * @param {() => void} onSubmit
   */
  constructor({ value, example, verb, shortcut }, onSubmit) {
    /** The selector that was last submitted. */
    this.value = value;
    this.fault = h("div", { class: "fault", id: "fault", role: "alert" });
    this.field = h("input", {
      class: "mono", name: "selector", value, maxlength: 1000, autocomplete: "off", spellcheck: "false",
      placeholder: `Selector, such as ${example}`, "aria-label": "Selector", "aria-describedby": "fault", "aria-keyshortcuts": shortcut,
    });
    /** @param {Event} event */
    const submit = (event) => {
      event.preventDefault();
      this.value = this.field.value;
      this.field.removeAttribute("aria-invalid");
      fill(this.fault);
      onSubmit();
    };
    this.form = h("form", { submit }, this.field, h("button", { class: "primary" }, verb));
  }

  get isFaulty() {
    return this.fault.hasChildNodes();
  }

  /**
   * Shows the selector with its faulty character marked, and puts the caret there. It throws any error that is not about a selector.
   * @param {unknown} error
   */
  markFault(error) {
    if (!(error instanceof ApiError && error.column)) throw error;
    const characters = [...this.value];
    const at = error.column - 1;
    const before = characters.slice(0, at).join("");
    if (this.field.value === this.value) this.field.setSelectionRange(before.length, before.length);
    this.field.setAttribute("aria-invalid", "true");
    fill(this.fault,
      h("pre", {}, before, h("mark", {}, characters[at] ?? " "), characters.slice(at + 1).join("")),
      h("p", {}, sentence(error)));
  }
}
