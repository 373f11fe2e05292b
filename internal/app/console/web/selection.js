// The terminals that are ticked on the fleet page, and the bar of what can be done to them.

import { commandMany, post, sentence, session } from "./api.js";
import { commandFields, trackerWarnings } from "./command.js";
import { confirm } from "./dialog.js";
import { h, update } from "./dom.js";
import { count, plural } from "./format.js";
import { labelFields } from "./labels.js";
import { toast } from "./parts.js";
import { confirmMany, postEach } from "./tally.js";
import { isTracker } from "./tracker.js";

/** The most names that the API takes in one call. */
export const MAX_SELECTED = 10000;

export const REVOKING = "Tokens and passwords issued so far stop working, and connections end within seconds. " +
  "Labels, mail and history are kept. It cannot be undone, but a new token will work.";
export const REMOVING = "Credentials are revoked. Labels, mail, subscriptions and history are deleted. It cannot be undone.";

/** @param {string[]} names */
const listed = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${count(names.length - 3)} more` : "");

/** @type {(names: string[], onEnd: () => void, trackers: Set<string>) => void} */
function command(names, onEnd, trackers) {
  const fields = commandFields(names.every((name) => trackers.has(name)));
  const warning = h("p", { class: "notice whole", role: "alert" });
  if (names.some((name) => trackers.has(name))) {
    fields.type.addEventListener("input", () => update(warning, trackerWarnings.get(fields.message().type)?.text));
  }
  confirmMany({
    title: `Send a command to ${plural(names.length, "terminal")}`, text: `For ${listed(names)}.`, verb: "Send",
    fields: h("div", { class: "command" }, ...fields.elements, warning),
  }, (progress, signal) => commandMany({ ...fields.message(), delivery: fields.mode.value, names }, progress, signal), onEnd);
}

/** @type {(names: string[], onEnd: () => void) => void} */
function label(names, onEnd) {
  const fields = labelFields({ required: true });
  confirm({
    title: `Label ${plural(names.length, "terminal")}`, text: `For ${listed(names)}. An empty value removes the label.`, verb: "Set label",
    fields: h("div", { class: "fields" }, ...fields.elements),
  }, async () => {
    await post("register", { names, labels: fields.labels() });
    onEnd();
    return `Labelled ${plural(names.length, "terminal")}.`;
  });
}

/** @type {(path: "revoke" | "unregister", verb: string, effect: string) => (names: string[], onEnd: () => void) => void} */
const destructive = (path, verb, effect) => (names, onEnd) => confirmMany(
  { title: `${verb} ${plural(names.length, "terminal")}?`, text: `For ${listed(names)}. ${effect}`, verb, danger: true },
  (progress, signal) => postEach(path, names, progress, signal), onEnd);

export class Selection {
  /**
   * @param {HTMLElement} list holds the table, whose checkboxes come from checkbox
   * @param {() => Promise<string[]>} findAll returns the names that match the filter, on all pages
   * @param {() => void} onChange is called after an action on the selection
   */
  constructor(list, findAll, onChange) {
    /** @type {Set<string>} */
    this.names = new Set();
    /** @type {Set<string>} Those of the terminals seen so far that are trackers. */
    this.trackers = new Set();
    this.list = list;
    this.matching = 0;
    this.summary = h("strong", { role: "status" });
    const selectAll = () => findAll().then((names) => this.replace(names), (error) => toast(sentence(error)));
    this.all = h("button", { class: "link", name: "all", click: selectAll });

    /** @type {(title: string, act: typeof command, kind?: string) => HTMLElement} */
    const action = (title, act, kind) => h("button", { class: kind, name: title.toLowerCase(), click: () => act([...this.names].sort(), () => {
      if (title === "Remove") this.replace([]);
      onChange();
    }, this.trackers) }, title);
    this.element = h("div", { class: "toolbar selection", hidden: true },
      this.summary, this.all, h("button", { class: "link", click: () => this.replace([]) }, "Clear"),
      h("div", { class: "actions" },
        action("Command", command), action("Label", label),
        session.isAdmin() && action("Revoke", destructive("revoke", "Revoke", REVOKING), "danger"),
        session.isAdmin() && action("Remove", destructive("unregister", "Remove", REMOVING), "danger")));

    list.addEventListener("change", ({ target }) => {
      if (!(target instanceof HTMLInputElement)) return;
      for (const { value } of target.value ? [target] : this.rowBoxes()) {
        if (target.checked) this.names.add(value);
        else this.names.delete(value);
      }
      this.show();
    });
  }

  /** @param {string} name of a terminal, or empty for the box that ticks the whole page */
  static checkbox(name) {
    return h("input", { type: "checkbox", value: name, "aria-label": `Select ${name || "this page"}` });
  }

  /** @param {import("./types").Terminal[]} terminals that can now be selected */
  noteTrackers(terminals) {
    for (const t of terminals.filter(isTracker)) this.trackers.add(t.name);
  }

  rowBoxes() {
    return [...this.list.querySelector("tbody")?.querySelectorAll("input") ?? []];
  }

  /** @param {string[]} names */
  replace(names) {
    this.names = new Set(names);
    this.show();
  }

  /** Brings the checkboxes and the bar up to date. */
  show(matching = this.matching) {
    this.matching = matching;
    const boxes = this.rowBoxes();
    for (const box of boxes) box.checked = this.names.has(box.value);
    const ticked = boxes.filter((box) => box.checked).length;
    const pageBox = this.list.querySelector("thead input");
    if (pageBox) Object.assign(pageBox, { checked: ticked === boxes.length, indeterminate: ticked > 0 && ticked < boxes.length });
    this.element.hidden = this.names.size === 0;
    this.all.hidden = this.names.size >= matching;
    update(this.summary, `${count(this.names.size)} selected`);
    update(this.all, `Select all ${count(matching)}`);
  }
}
