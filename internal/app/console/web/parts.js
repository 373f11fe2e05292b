// The components that the pages are built from.

import { download, sentence } from "./api.js";
import { h, svg, update } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const icons = {
  overview: "M3 13h4l3-8 4 14 3-6h4",
  fleet: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  queues: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  map: "M12 21s7-6 7-11a7 7 0 0 0-14 0c0 5 7 11 7 11zM12 7.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  refused: "M12 3.5a8.5 8.5 0 1 0 0 17 8.5 8.5 0 0 0 0-17zM6 6l12 12",
  audit: "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3",
  tokens: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM11.3 12.3L20 4M16.5 7.5l3 3",
  sort: "M12 19V5M6.5 10.5L12 5l5.5 5.5",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  remove: "M6 6l12 12M18 6L6 18",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM20 20l-4-4",
  theme: "M20 14.5A8 8 0 0 1 9.5 4 8 8 0 1 0 20 14.5z",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
};

/** @param {keyof typeof icons} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/** @type {(name: keyof typeof icons, label: string, click: () => void) => HTMLButtonElement} */
export const iconButton = (name, label, click) => h("button", { class: "square", title: label, "aria-label": label, click }, icon(name));

/** @type {(title: Child, about: Child, ...actions: Child[]) => HTMLElement} */
export const heading = (title, about, ...actions) =>
  h("header", { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, about)),
    h("div", { class: "actions" }, ...actions));

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => h("section", { class: "card" }, title && h("h2", {}, title), ...content);

/** A place for an error. It is visible only while it contains text. */
export const notice = () => h("p", { class: "notice", role: "alert" });

/** A placeholder for content that is still loading. */
export const pending = () => h("div", {}, h("p", { class: "empty loading", role: "status" }, "Loading…"));

/** @type {(title: string, ...advice: Child[]) => HTMLElement} */
export const empty = (title, ...advice) => h("p", { class: "empty" }, h("strong", {}, title), ...advice);

/** @type {(text: Child, tone?: string) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {import("./types").Terminal} t */
export function state(t) {
  if (t.reachable) return h("span", { class: "state on" }, "Online");
  if (!t.online) return h("span", { class: "state" }, "Offline");
  const title = "It has a login session but no gateway connection, so requests cannot reach it.";
  return h("span", { class: "state partly", title }, "Unreachable");
}

/** @type {(label: string, value: Child, note?: Child) => HTMLElement} */
export const figure = (label, value, note) =>
  h("div", { class: "card figure" }, h("span", {}, label), h("strong", {}, value), note && h("small", {}, note));

/** @param {[string, Child][]} pairs Labels and values. A pair without a value is left out. */
export const facts = (pairs) => h("dl", {}, ...pairs.flatMap(([term, value]) => (value ? [h("dt", {}, term), h("dd", {}, value)] : [])));

/** @typedef {[Child, string?]} Column a title and a class */

/**
 * @param {Column[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const head = h("tr", {}, ...columns.map(([title, kind]) => h("th", { class: kind, scope: "col" }, title)));
  const body = rows.map((cells) => h("tr", {}, ...cells.map((cell, i) =>
    h("td", { class: columns[i][1] }, cell === "" ? h("span", { class: "faint" }, "–") : cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, ...body));
}

/**
 * Returns a field for a name or another text that is not prose.
 * @param {import("./dom.js").Attributes} attributes
 */
export const field = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

/** @type {(label: string, value: string, input: () => void) => {box: HTMLElement, field: HTMLInputElement}} */
export const search = (label, value, input) => {
  const text = h("input", {
    type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/",
    maxlength: 200, spellcheck: "false", value, input,
  });
  return { field: text, box: h("div", { class: "search" }, icon("search"), text, h("kbd", { "aria-hidden": "true" }, "/")) };
};

/** @type {(label: string, options: [string, string][], value: string, change: () => void) => HTMLSelectElement} */
export const choice = (label, options, value, change) =>
  h("select", { "aria-label": label, change },
    ...options.map(([key, text]) => h("option", { value: key, selected: key === value }, text)));

/** A Pager has the Previous and Next buttons of a list that the API pages with a cursor. */
export class Pager {
  /** @param {() => void} onPageChange */
  constructor(onPageChange) {
    /** @type {{cursor: string, before: number}[]} */
    this.visited = [];
    /** @type {{cursor: string, before: number} | undefined} */
    this.nextPage = undefined;
    this.position = h("span", { role: "status" });
    this.previousButton = h("button", { click: () => this.visited.pop() && onPageChange() }, "Previous");
    this.nextButton = h("button", { click: () => this.advance() && onPageChange() }, "Next");
    this.element = h("footer", { class: "pager", hidden: true }, this.position, this.previousButton, this.nextButton);
  }

  get cursor() {
    return this.visited.at(-1)?.cursor ?? "";
  }

  advance() {
    const next = this.nextPage;
    this.nextPage = undefined;
    return next && this.visited.push(next);
  }

  rewind() {
    this.visited = [];
    this.nextPage = undefined;
  }

  /**
   * @param {number} shown
   * @param {string | false | undefined} next the cursor of the next page, if there is one
   * @param {number} [total]
   */
  show(shown, next, total) {
    const before = this.visited.at(-1)?.before ?? 0;
    this.nextPage = next ? { cursor: next, before: before + shown } : undefined;
    const range = `${count(before + 1)}–${count(before + shown)}`;
    update(this.position, shown > 0 && range, shown > 0 && total !== undefined && ` of ${count(total)}`);
    // These use aria-disabled, because a button with the disabled attribute loses the keyboard focus.
    this.previousButton.setAttribute("aria-disabled", String(before === 0));
    this.nextButton.setAttribute("aria-disabled", String(!next));
    this.element.hidden = before === 0 && shown === 0;
  }
}

/** @param {string} text */
export function toast(text) {
  const note = h("p", {}, text);
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), 6000);
}

/**
 * Returns a button that saves a file from the API.
 * @param {string} path
 * @param {() => Record<string, string>} query
 */
export function downloadButton(path, query, caption = "Export") {
  const button = h("button", { name: caption.toLowerCase(), click: async () => {
    button.setAttribute("aria-disabled", "true");
    await download(path, query()).catch((error) => toast(sentence(error)));
    button.removeAttribute("aria-disabled");
  } }, caption);
  return button;
}
