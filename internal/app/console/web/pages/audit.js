import { get } from "../api.js";
import { h, update } from "../dom.js";
import { href, moment, stamp, user } from "../format.js";
import { Pager, badge, card, downloadButton, empty, field, heading, notice, pending, table } from "../parts.js";
import { poll } from "../poll.js";
import { describe, detail } from "../timeline.js";

/** @param {import("../types").HistoryRecord} record */
function row(record) {
  const [title, tone] = describe(record);
  return [
    h("time", { title: moment(record.time) }, stamp(record.time)),
    user(record.actor ?? ""),
    badge(title, tone),
    record.name && h("a", { href: href("audit", { name: record.name }) }, record.name),
    detail(record),
  ];
}

/** @type {import("../types").Page} */
export function audit(query, signal) {
  const name = query.get("name") ?? "";
  const [errorNotice, list] = [notice(), pending()];
  const pager = new Pager(() => refresh());
  const nameField = field({
    name: "name", value: name, maxlength: 200, placeholder: "The whole name of a terminal, a queue or a topic",
    "aria-label": "Name", "aria-keyshortcuts": "/",
  });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    location.assign(href("audit", { name: nameField.value.trim() }));
  };
  const refresh = poll(signal, errorNotice, async (round) => {
    const { records, cursor } = await get("audit", { name, cursor: pager.cursor }, round);
    pager.show(records.length, cursor);
    update(list, records.length > 0
      ? table([["When", "when"], ["Who", "who"], ["Action"], ["Name", "name"], ["Detail", "detail wide"]], records.map(row))
      : empty("Nothing is recorded", name ? "Check the name, or clear it to see all records." : "Commands, labels and tokens appear here."));
  });
  return h("div", { class: "audit" },
    heading("Audit", "Who did what, and when. The latest is first.", downloadButton("audit", () => ({ name, format: "csv" }))),
    errorNotice,
    card("", h("div", { class: "toolbar" }, h("form", { submit }, nameField, h("button", { class: "primary" }, "Show")), pager.element), list));
}
