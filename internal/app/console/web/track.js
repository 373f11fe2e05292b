// The card with a tracker's last place and its track, which comes from history.

import { get } from "./api.js";
import { Chart, chartView } from "./chart.js";
import { h, update } from "./dom.js";
import { count, plural } from "./format.js";
import { choice, downloadButton, notice } from "./parts.js";
import { poll } from "./poll.js";

/** @typedef {import("./types").HistoryRecord} HistoryRecord */

const MAX_POINTS = 5000;
const HOUR_MS = 3600000;

/** @type {[string, string][]} The periods, in hours. */
const periods = [["1", "Last hour"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["2160", "Last 90 days"]];

/**
 * Returns the latest positions that have arrived from a time on, the latest first.
 * @param {string} name
 * @param {string} since
 * @param {AbortSignal} signal
 */
async function readPositions(name, since, signal) {
  const records = [];
  let cursor = "";
  do {
    const page = await get("history", { name, kind: "position", since, cursor, limit: 500 }, signal);
    records.push(...page.records);
    cursor = page.cursor;
  } while (cursor && records.length < MAX_POINTS);
  return records;
}

/**
 * Returns the places that have a fix, in the order of the tracker's clock. A tracker sends late what it stored without a network.
 * @param {HistoryRecord[]} records the latest first
 */
function fixes(records) {
  return records
    .flatMap(({ position: p, time }) => (p?.valid && (p.lat || p.lon) ? { lat: p.lat, lon: p.lon, time: Date.parse(p.time ?? time) } : []))
    .reverse()
    .sort((a, b) => a.time - b.time);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function trackCard(name, signal) {
  /** @type {Map<string, import("./types").Marker>} */
  const markers = new Map();
  /** @type {HistoryRecord[]} */
  let records = [];
  const chart = new Chart(markers, () => {});
  chart.chosen = name;
  const [errorNotice, summary] = [notice(), h("small", { role: "status" })];
  const period = choice("Period", periods, "24", () => {
    records = [];
    refresh();
  });
  const start = () => new Date(Date.now() - Number(period.value) * HOUR_MS).toISOString();

  // Each round reads only from the latest record on. More may have arrived in its millisecond, so those of that time are replaced.
  const refresh = poll(signal, errorNotice, async (round) => {
    const since = records[0]?.time ?? start();
    const fresh = await readPositions(name, since, round);
    const earliest = Date.parse(start());
    const kept = records.filter(({ time }) => time !== since && Date.parse(time) >= earliest);
    records = [...fresh, ...kept].slice(0, MAX_POINTS);
    chart.track = fixes(records);
    chart.refresh();
    if (records.length === MAX_POINTS) update(summary, `The latest ${count(MAX_POINTS)} positions; a file has more`);
    else update(summary, chart.track.length > 0 ? plural(chart.track.length, "position") : "No position with a fix in this period");
  });

  /** @param {"csv" | "gpx"} format */
  const save = (format) => downloadButton("history", () => ({ name, kind: "position", since: start(), format }), format.toUpperCase());
  const view = chartView(chart, "Show the whole track", signal);
  const element = h("section", { class: "card track" },
    h("div", { class: "toolbar" }, h("div", {}, h("h2", {}, "Track"), summary), period, save("csv"), save("gpx")), errorNotice, view.element);

  /** @param {import("./types").Answers["terminal"]} t */
  function show(t) {
    view.setTiles(t);
    chart.urgent = new Set(t.tracker?.sos_open ? [name] : []);
    if (t.position) markers.set(name, { terminal: name, ...t.position });
    chart.refresh();
  }
  return { element, show };
}
