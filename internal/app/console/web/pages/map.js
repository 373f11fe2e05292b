import { get } from "../api.js";
import { Chart, chartView } from "../chart.js";
import { h, update } from "../dom.js";
import { ago, count, href, place, plural, words } from "../format.js";
import { badge, empty, facts, heading, notice, pending, search } from "../parts.js";
import { poll } from "../poll.js";
import { openSOS } from "../sos.js";

/** @typedef {import("../types").Position} Position */

const MAX_LISTED = 100;

/** @param {Position} v */
function describe(v) {
  const alarms = v.alarms?.map(words).join(", ") ?? (v.alarm && `0x${v.alarm.toString(16)}`);
  return h("div", { class: "chosen" },
    h("a", { href: href("terminal", { name: v.terminal }) }, v.terminal),
    facts([
      ["Position", place(v)],
      ["Moving", `${count(v.speed)} km/h, course ${v.course}°`],
      ["Reported", ago(v.received)],
      ["Fix", !v.valid && badge("None", "warn")],
      ["Ignition", v.ignition !== undefined && (v.ignition ? "On" : "Off")],
      ["Alarm", alarms && badge(alarms, "bad")],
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
  const searchBox = search("Find a vehicle", "", show);
  const chart = new Chart(vehicles, (terminal) => {
    chart.chosen = terminal;
    show();
  });
  const view = chartView(chart, "Show all vehicles", signal);

  /** @param {string} name */
  function row(name) {
    const note = chart.urgent.has(name) ? badge("SOS", "urgent") : h("small", {}, `${count(vehicles.get(name)?.speed ?? 0)} km/h`);
    return h("button", { value: name }, h("span", {}, name), note);
  }

  function show() {
    chart.urgent = openSOS();
    const part = searchBox.field.value.trim().toLowerCase();
    const names = [...vehicles.keys()].filter((name) => name.toLowerCase().includes(part)).sort();
    names.sort((a, b) => Number(chart.urgent.has(b)) - Number(chart.urgent.has(a)));
    update(list, ...names.slice(0, MAX_LISTED).map(row),
      names.length > MAX_LISTED && h("p", { class: "empty" }, `${count(names.length - MAX_LISTED)} more; search to find one.`),
      names.length === 0 && (part ? empty("No vehicle matches") : empty("No position yet", "A vehicle appears here once it has reported one.")));
    const v = vehicles.get(chart.chosen);
    update(chosen, v && describe(v));
    chart.refresh();
  }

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
    view.setTiles(changes);
    const ending = changes.full ? ", which is all that the map can hold." : ", live.";
    if (vehicles.size > 0) update(about, `The latest position of ${plural(vehicles.size, "vehicle")}`, ending);
    show();
  });
  return h("div", {}, heading("Map", about), errorNotice,
    h("div", { class: "card map" },
      view.element,
      h("div", { class: "vehicles" }, h("div", { class: "toolbar" }, searchBox.box), chosen, list)));
}
