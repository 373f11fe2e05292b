import { get, post } from "../api.js";
import { confirm } from "../dialog.js";
import { h, update } from "../dom.js";
import { ago, count, href, moment } from "../format.js";
import { badge, card, empty, heading, notice, pending, search, table } from "../parts.js";
import { poll } from "../poll.js";

/** @typedef {import("../types").Refusal} Refusal */

/** @type {import("../parts.js").Column[]} */
const columns = [
  ["Tracker", "name"], ["Address", "address wider"], ["Why", "detail wide"], ["Tries", "number wider"], ["Last", "number wide"], ["", "number"],
];

/** @param {Refusal} r */
function row(r) {
  const title = r.id ? `${r.protocol}/${r.id}` : `${r.protocol} at ${r.address}`;
  const allow = r.name && h("button", { name: "allow", value: r.name, "aria-label": `Allow ${r.name}` }, "Allow");
  return [
    // A narrow window has no column for the reason, and shows it below the name.
    h("div", {}, r.name && r.registered ? h("a", { href: href("terminal", { name: r.name }) }, title) : title, h("small", {}, r.why)),
    r.address,
    r.why,
    count(r.count),
    h("time", { title: moment(r.last) }, ago(r.last)),
    r.registered ? badge("Registered", "good") : allow,
  ];
}

/** @type {(name: string, onChange: () => void) => void} */
function allow(name, onChange) {
  const text = "This registers its name, which counts as being in the allow list from its next connection on. " +
    "Anyone who can reach the port can claim an id, so check that this one is yours.";
  confirm({ title: `Allow ${name}?`, text, verb: "Allow" }, async () => {
    await post("register", { name });
    onChange();
    return `Allowed ${name}.`;
  });
}

/** @type {import("../types").Page} */
export function refused(_, signal) {
  const [errorNotice, list] = [notice(), pending()];
  const searchBox = search("Search by id or address", "", () => refresh());
  const refresh = poll(signal, errorNotice, async (round) => {
    const { refused: listed, matching } = await get("refused", { search: searchBox.field.value }, round);
    const none = searchBox.field.value ? empty("No tracker matches") : empty("No tracker has been refused", "One appears here when it tries to connect.");
    update(list, listed.length > 0 ? table(columns, listed.map(row)) : none,
      matching > listed.length && h("p", { class: "empty" }, `${count(matching - listed.length)} more; search to find one.`));
  });
  list.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && allow(target.value, refresh));
  return h("div", { class: "refused" },
    heading("Refused trackers", "Those that were turned away since the gateway started. The latest is first."),
    errorNotice, card("", h("div", { class: "toolbar" }, searchBox.box), list));
}
