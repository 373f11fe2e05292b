import { get } from "../api.js";
import { Chart, degrees } from "../chart.js";
import { h, update } from "../dom.js";
import { ago, count, href, plural } from "../format.js";
import { badge, empty, facts, heading, iconButton, notice, pending, search } from "../parts.js";
import { poll } from "../poll.js";

/** @typedef {import("../types").Position} Position */

const MAX_LISTED = 100;

/** @param {Position} v */
function describe(v) {
  return h("div", { class: "chosen" },
    h("a", { href: href("terminal", { name: v.terminal }) }, v.terminal),
    facts([
      ["Position", `${degrees(v.lat, "NS")}, ${degrees(v.lon, "EW")}`],
      ["Moving", `${count(v.speed)} km/h, course ${v.course}°`],
      ["Reported", ago(v.received)],
      ["Fix", !v.valid && badge("None", "warn")],
      ["Alarm", v.alarm !== 0 && badge(`0x${v.alarm.toString(16)}`, "bad")],
    ]));
}

/** @type {import("../types").Page} */
export function map(_, signal) {
  /** @type {Map<string, Position>} */
  const vehicles = new Map();
  let cursor = 0;
  const [errorNotice, list] = [notice(), pending()];
  const about = h("span", {}, "The latest position of each vehicle.");
  const chosen = h("div", {});
  const credit = h("small", { class: "credit" });
  const searchBox = search("Find a vehicle", "", show);
  const chart = new Chart(vehicles, (terminal) => {
    chart.chosen = terminal;
    show();
  });

  function show() {
    const part = searchBox.field.value.trim().toLowerCase();
    const names = [...vehicles.keys()].filter((name) => name.toLowerCase().includes(part)).sort();
    const rows = names.slice(0, MAX_LISTED).map((name) =>
      h("button", { value: name }, h("span", {}, name), h("small", {}, `${count(vehicles.get(name)?.speed ?? 0)} km/h`)));
    update(list, ...rows,
      names.length > MAX_LISTED && h("p", { class: "empty" }, `${count(names.length - MAX_LISTED)} more; search to find one.`),
      names.length === 0 && (part ? empty("No vehicle matches") : empty("No position yet", "A vehicle appears here when it next reports.")));
    const v = vehicles.get(chart.chosen);
    update(chosen, v && describe(v));
    chart.refresh();
  }

  addEventListener("theme", () => chart.refresh(), { signal });
  list.addEventListener("click", (event) => {
    const v = event.target instanceof Element && vehicles.get(event.target.closest("button")?.value ?? "");
    if (!v) return;
    chart.chosen = v.terminal;
    chart.centre(v);
    show();
  });
  poll(signal, errorNotice, async (round) => {
    const changes = await get("positions", { since: cursor }, round);
    for (const position of changes.positions) vehicles.set(position.terminal, position);
    cursor = changes.cursor;
    chart.template = changes.tiles;
    update(credit, changes.tiles_credit);
    const ending = changes.full ? ", which is all that the map can hold." : ", live.";
    if (vehicles.size > 0) update(about, `The latest position of ${plural(vehicles.size, "vehicle")}`, ending);
    show();
  });
  const zoom = [
    iconButton("plus", "Zoom in", () => chart.magnify(1)),
    iconButton("minus", "Zoom out", () => chart.magnify(-1)),
    iconButton("fit", "Show all vehicles", () => chart.fit()),
  ];
  return h("div", {}, heading("Map", about), errorNotice,
    h("div", { class: "card map" },
      h("div", { class: "chart" }, chart.canvas, h("div", { class: "zoom" }, ...zoom), credit),
      h("div", { class: "vehicles" }, h("div", { class: "toolbar" }, searchBox.box), chosen, list)));
}
