import { get } from "../api.js";
import { h, update } from "../dom.js";
import { ago, href, kinds, millis, moment } from "../format.js";
import { Pager, badge, card, choice, empty, heading, notice, pending, search, state, table } from "../parts.js";
import { poll } from "../poll.js";

/** @param {import("../types").Terminal} t */
function row(t) {
  return [
    h("a", { href: href("terminal", { name: t.name }) }, t.name),
    state(t),
    t.public || t.link?.from || "",
    t.kind === "unknown" ? "" : badge(kinds[t.kind] ?? t.kind, t.kind === "udp-blocked" ? "warn" : ""),
    millis(t.session?.rtt_ms),
    t.online ? "now" : h("time", { title: moment(t.last_seen) }, ago(t.last_seen)),
  ];
}

/** @type {import("../types").Page} */
export function fleet(query, signal) {
  const [errorNotice, list] = [notice(), pending()];
  const filter = () => ({ search: searchBox.field.value, online: online.value, kind: kind.value });
  const changed = () => {
    history.replaceState(null, "", href("fleet", filter()));
    pager.rewind();
    refresh();
  };
  const searchBox = search("Search by name or address", query.get("search") ?? "", changed);
  const online = choice("State", [["", "Any state"], ["true", "Online"], ["false", "Offline"]], query.get("online") ?? "", changed);
  const kind = choice("Kind of NAT", [["", "Any NAT"], ...Object.entries(kinds)], query.get("kind") ?? "", changed);
  const pager = new Pager(() => refresh());

  const refresh = poll(signal, errorNotice, async (round) => {
    const { terminals, matching, more } = await get("fleet", { ...filter(), after: pager.cursor }, round);
    pager.show(terminals.length, more && terminals.at(-1)?.name, matching);
    if (terminals.length > 0) {
      update(list, table(
        [["Name", "name"], ["State"], ["Address", "mono wide"], ["NAT"], ["Round trip", "number wide"], ["Last seen", "number wide"]],
        terminals.map(row)));
    } else if (Object.values(filter()).some(Boolean)) {
      update(list, empty("No terminal matches", "Try a shorter search, or clear the filters."));
    } else {
      update(list, empty("No terminal has connected yet", "Start one with ", h("code", {}, "mooring listen --as door-1")));
    }
  });
  return h("div", {},
    heading("Fleet", "Every terminal that has connected."), errorNotice,
    card("", h("div", { class: "toolbar" }, searchBox.box, online, kind, pager.element), list));
}
