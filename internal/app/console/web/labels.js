// Shows and edits the labels of terminals.

import { post, sentence, session } from "./api.js";
import { h, update } from "./dom.js";
import { href, literal } from "./format.js";
import { empty, field, icon, notice } from "./parts.js";

/** @typedef {Record<string, string>} Labels */

/**
 * Returns a label as a link to the terminals that share it.
 * @param {[string, string]} label
 */
export function labelChip([key, value]) {
  return h("a", { class: "label", title: `${key} = ${value}`, href: href("fleet", { where: `${key} = ${literal(value)}` }) },
    h("span", {}, key), " ", value);
}

/**
 * Returns the fields for one label.
 * @param {{required: boolean}} options A key is always required if there is a value.
 */
export function labelFields({ required }) {
  const key = field({ name: "key", required, maxlength: 64, placeholder: "e.g. site" });
  const value = field({ name: "value", maxlength: 256, placeholder: "e.g. north" });
  return {
    key, value,
    elements: [h("label", {}, "Key", key), h("label", {}, "Value", value)],
    /** @returns {Labels} */
    labels: () => (key.value || value.value ? { [key.value.trim()]: value.value.trim() } : {}),
  };
}

/**
 * Returns the list of a terminal's labels. An operator can also change them there.
 * @param {string} name
 * @param {() => void} onChange
 */
export function labelEditor(name, onChange) {
  const editable = session.mayOperate();
  const errorNotice = notice();
  const fields = labelFields({ required: true });
  fields.value.required = true;
  /** @type {Labels} */
  let current = {};

  /** @param {Labels} labels */
  async function save(labels) {
    try {
      await post("register", { name, labels });
      update(errorNotice);
      form.reset();
      onChange();
    } catch (error) {
      update(errorNotice, sentence(error));
    }
  }

  /** @param {Event} event */
  function click({ target }) {
    const button = target instanceof Element && target.closest("button");
    if (!button) return;
    if (button.name === "remove") {
      save({ [button.value]: "" });
      return;
    }
    fields.key.value = button.value;
    fields.value.value = current[button.value];
    fields.value.focus();
    fields.value.select();
  }

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    save(fields.labels());
    fields.key.focus();
  }

  /** @type {(action: "edit" | "remove", title: string, key: string) => HTMLElement} */
  const button = (action, title, key) => h("button", { class: "square", name: action, value: key, title, "aria-label": title }, icon(action));
  const list = h("div", { click });
  const form = h("form", { class: "label-form", submit }, ...fields.elements, h("button", {}, "Set"), errorNotice);
  return {
    element: h("div", {}, list, editable && form),
    /** @param {Labels} labels */
    show(labels) {
      current = labels;
      const rows = Object.entries(labels).map(([key, value]) => h("li", {},
        h("span", { class: "faint" }, key), h("span", {}, value),
        editable && button("edit", `Edit the label ${key}`, key), editable && button("remove", `Remove the label ${key}`, key)));
      update(list, rows.length > 0 ? h("ul", { class: "label-list" }, ...rows) : empty("No labels", "Selectors find terminals by their labels."));
    },
  };
}
