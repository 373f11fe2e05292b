import { get, post, postFile, session } from "../api.js";
import { confirm } from "../dialog.js";
import { fill, h, update } from "../dom.js";
import { ago, count, href, kinds, millis, moment, plural } from "../format.js";
import { labelChip, labelFields } from "../labels.js";
import { Pager, badge, card, choice, downloadButton, empty, field, heading, iconButton, notice, pending, search, state, table } from "../parts.js";
import { poll } from "../poll.js";
import { MAX_SELECTED, Selection } from "../selection.js";
import { SelectorField } from "../selector.js";

/** @typedef {import("../types").Terminal} Terminal */

const MAX_CHIPS = 4;

/** @type {[string, string][]} */
const orders = [["", "name"], ["online", "state"], ["last_seen", "last seen"], ["left", "why it left"], ["public", "address"], ["kind", "NAT"]];

/** @param {Terminal} t */
function row(t) {
  const labels = Object.entries(t.labels);
  const more = labels.length > MAX_CHIPS && h("small", {}, `+${labels.length - MAX_CHIPS}`);
  const lastSeen = t.online ? "now" : h("time", { title: moment(t.last_seen) }, ago(t.last_seen));
  return [
    h("a", { href: href("terminal", { name: t.name }) }, t.name),
    h("div", {}, state(t), t.tracker?.sos_open && badge("SOS", "urgent"), !t.online && t.left && h("small", { class: "why", title: t.left }, t.left)),
    labels.length === 0 ? "" : h("div", { class: "labels" }, ...labels.slice(0, MAX_CHIPS).map(labelChip), more),
    t.public || t.link?.from || "",
    t.kind === "unknown" ? "" : badge(kinds[t.kind] ?? t.kind, t.kind === "udp-blocked" ? "warn" : ""),
    millis(t.session?.rtt_ms),
    lastSeen,
  ];
}

/** @param {Terminal[]} terminals */
function fleetTable(terminals) {
  /** @type {import("../parts.js").Column[]} */
  const columns = [
    ["Name", "name"], ["State"], ["Labels", "wide"], ["Address", "address wider"], ["NAT", "wider"], ["Round trip", "number widest"],
    ["Last seen", "number wide"],
  ];
  if (!session.mayOperate()) return table(columns, terminals.map(row));
  return table([[Selection.checkbox(""), "tick"], ...columns], terminals.map((t) => [Selection.checkbox(t.name), ...row(t)]));
}

/** @param {() => void} onChange */
function addTerminal(onChange) {
  const name = field({ name: "name", required: true, maxlength: 128 });
  const label = labelFields({ required: false });
  confirm({
    title: "Add a terminal", verb: "Add", text: "A registered name can be labelled and sent mail before it first connects. The label is optional.",
    fields: h("div", { class: "fields" }, h("label", { class: "whole" }, "Name", name), ...label.elements),
  }, async () => {
    const { created } = await post("register", { name: name.value.trim(), labels: label.labels() });
    onChange();
    return created ? `Added ${name.value}.` : `${name.value} was registered already.`;
  });
}

/** @param {() => void} onChange */
function importFile(onChange) {
  const file = h("input", { type: "file", accept: ".csv,.tsv,.txt", required: true });
  confirm({
    title: "Import terminals", verb: "Import",
    text: "The file has a column called name, and one for each label. An empty cell removes that label. If a line is refused, nothing changes.",
    fields: h("div", { class: "fields" }, h("label", { class: "whole" }, "CSV file", file)),
  }, async () => {
    const result = await postFile("import", file.files?.[0] ?? new Blob());
    onChange();
    return `Imported ${plural(result.count, "terminal")}, ${count(result.created)} of them new.`;
  });
}

/**
 * Returns all terminals that match a filter.
 * @param {Record<string, string>} filter
 * @param {AbortSignal} signal
 */
async function allTerminals(filter, signal) {
  const terminals = [];
  let after = "";
  do {
    const page = await get("fleet", { ...filter, after, limit: 500 }, signal);
    if (page.matching > MAX_SELECTED) throw new Error(`at most ${count(MAX_SELECTED)} can be selected; narrow the filter, or use the command line`);
    terminals.push(...page.terminals);
    after = page.next;
  } while (after);
  return terminals;
}

/**
 * Returns the controls that choose the order.
 * @param {URLSearchParams} query
 * @param {() => void} onChange
 */
function sorter(query, onChange) {
  let descending = query.get("descending") === "true";
  const by = choice("Sort by", orders.map(([key, title]) => [key, `Sort by ${title}`]), "", onChange);
  const reverse = iconButton("sort", "Descending", () => {
    descending = !descending;
    reverse.setAttribute("aria-pressed", String(descending));
    onChange();
  });
  reverse.setAttribute("aria-pressed", String(descending));

  /** @param {string[]} keys of labels, which become further choices */
  function offer(keys) {
    for (const key of keys) {
      if (![...by.options].some((option) => option.value === key)) by.append(h("option", { value: key }, `Sort by label ${key}`));
    }
  }
  offer([query.get("sort") ?? ""]);
  by.value = query.get("sort") ?? "";
  return { elements: [by, reverse], offer, order: () => ({ sort: by.value, descending: descending ? "true" : "" }) };
}

/** @type {import("../types").Page} */
export function fleet(query, signal) {
  const [errorNotice, list] = [notice(), pending()];
  const filter = () => ({ search: searchBox.field.value, online: online.value, kind: kind.value, where: where.value });
  const view = () => ({ ...filter(), ...sort.order() });
  const reordered = () => {
    history.replaceState(null, "", href("fleet", view()));
    pager.rewind();
    refresh();
  };
  // A new filter clears the selection, so that no action reaches a terminal that the filter hides.
  const filtered = () => {
    selection.replace([]);
    reordered();
  };
  const searchBox = search("Search by name or address", query.get("search") ?? "", filtered);
  const online = choice("State", [["", "Any state"], ["true", "Online"], ["false", "Offline"]], query.get("online") ?? "", filtered);
  const kind = choice("Kind of NAT", [["", "Any NAT"], ...Object.entries(kinds)], query.get("kind") ?? "", filtered);
  const where = new SelectorField({ value: query.get("where") ?? "", example: "site = 'north' AND NOT online", verb: "Filter" }, filtered);
  const sort = sorter(query, reordered);
  const pager = new Pager(() => refresh());
  const selection = new Selection(list, allNames, () => refresh());

  async function allNames() {
    const terminals = await allTerminals(filter(), signal);
    selection.noteTrackers(terminals);
    return terminals.map((t) => t.name);
  }

  /** @param {AbortSignal} round */
  async function load(round) {
    const { terminals, matching, next } = await get("fleet", { ...view(), after: pager.cursor }, round);
    if (terminals.length === 0 && pager.cursor) { // the terminals of this page have gone
      reordered();
      return;
    }
    pager.show(terminals.length, next, matching);
    sort.offer(terminals.flatMap((t) => Object.keys(t.labels)).sort());
    if (terminals.length > 0) {
      update(list, fleetTable(terminals));
    } else if (Object.values(filter()).some(Boolean)) {
      update(list, empty("No terminal matches", "Try a shorter search, or clear the filters."));
    } else {
      update(list, empty("No terminal has connected yet", "Start one with ", h("code", {}, "mooring listen --as door-1")));
    }
    selection.noteTrackers(terminals);
    selection.show(matching);
  }

  const refresh = poll(signal, errorNotice, async (round) => {
    if (where.isFaulty) return;
    await load(round).catch((error) => {
      where.markFault(error);
      fill(list);
      pager.show(0, false);
    });
  });
  const scope = session.scope().length > 0 ? ` in ${session.scope().join(", ")}` : "";
  return h("div", { class: "fleet" },
    heading("Fleet", `Every terminal${scope} that is registered or has connected.`,
      downloadButton("export", view),
      session.mayOperate() && h("button", { id: "import", click: () => importFile(refresh) }, "Import"),
      session.mayOperate() && h("button", { id: "add", click: () => addTerminal(refresh) }, "Add a terminal")),
    errorNotice,
    card("",
      h("div", { class: "toolbar joined" }, searchBox.box, online, kind, ...sort.elements),
      h("div", { class: "toolbar" }, where.form, pager.element),
      where.fault, list, selection.element));
}
