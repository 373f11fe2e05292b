// The parts of a tracker's page that other terminals do not have.

import { session } from "./api.js";
import { h, update } from "./dom.js";
import { ago, count, moment, place, words } from "./format.js";
import { badge, card, empty, facts, figure, pending } from "./parts.js";
import { acknowledge } from "./sos.js";
import { trackCard } from "./track.js";

/** @typedef {import("./types").Answers["terminal"]} Terminal */

/**
 * Tells a tracker from other terminals. A client of the key-value table is a device too, but has an instance's name.
 * @param {import("./types").Terminal} t
 */
export const isTracker = (t) => Boolean(t.tracker || (t.device && !t.name.includes("/~")));

/** @type {Map<string, [string, string]>} The readings that have a unit, each with its title and that unit. */
const measures = new Map([
  ["altitude", ["Altitude", " m"]],
  ["odometer", ["Odometer", " km"]],
  ["battery_percent", ["Battery charge", "%"]],
  ["battery_volts", ["Battery voltage", " V"]],
  ["supply_volts", ["Supply voltage", " V"]],
]);

/** Some protocols repeat these among their readings. */
const shownElsewhere = ["alarms", "ignition"];

/** @type {(value: unknown) => string} */
function valueText(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (Array.isArray(value)) return value.map(valueText).join(", ");
  if (value instanceof Object) return Object.entries(value).map(([key, part]) => `${key} ${valueText(part)}`).join(", ");
  return String(value);
}

/**
 * @param {string} title
 * @param {Record<string, unknown>} [readings]
 */
function readingList(title, readings = {}) {
  /** @type {[string, string][]} */
  const pairs = Object.entries(readings).filter(([key]) => !shownElsewhere.includes(key)).map(([key, value]) => {
    const [term, unit] = measures.get(key) ?? [words(key), ""];
    return [term, valueText(value) + unit];
  });
  return pairs.length > 0 ? [h("h3", {}, title), facts(pairs)] : [];
}

/** @param {Terminal} t */
function readings(t) {
  const lists = [...readingList("With the last position", t.position?.details), ...readingList("From heartbeats", t.tracker?.readings)];
  return lists.length > 0 ? lists : [empty("No readings yet", "Battery, odometer and signal appear here if the tracker sends them.")];
}

/** @type {(texts: string[] | undefined, tone?: string) => HTMLElement | undefined} */
const badges = (texts, tone) => texts && h("span", { class: "labels" }, ...texts.map((text) => badge(text, tone)));

/** @param {Terminal} t */
function sosState({ tracker }) {
  if (!tracker?.sos) return undefined;
  const open = tracker.sos_open;
  return h("span", { class: "actions" },
    badge(open ? "Open" : "Acknowledged", open ? "bad" : ""), h("span", {}, `raised ${moment(tracker.sos)}`),
    open && session.mayOperate() && h("button", { name: "acknowledge", value: tracker.sos }, "Acknowledge"));
}

/** @param {Terminal} t */
function status(t) {
  return facts([
    ["SOS", sosState(t)],
    ["Reported alarms", badges(t.position?.alarms?.map(words), "bad")],
    ["Geofences", badges(t.tracker?.fences, "info") ?? "In none"],
    ["Tracker's clock", t.position?.time && `${moment(t.position.time)} at its last position`],
    ["Connected from", t.link && h("span", { class: "mono" }, t.link.from)],
    ["Offline because", !t.online && t.last_seen && t.left],
    ["Last refusal", t.refusal && `${ago(t.refused_at)}: ${t.refusal}`],
  ]);
}

/**
 * Returns the figures that follow a tracker's state.
 * @param {Terminal} t
 */
export function trackerFigures({ position: p, tracker }) {
  const ignition = tracker?.ignition;
  return [
    figure("Position", p ? h("span", { class: "place" }, place(p)) : "–", p ? `${p.valid ? "" : "no fix, "}reported ${ago(p.received)}` : "it has reported none"),
    figure("Speed", p ? `${count(p.speed)} km/h` : "–", p && `course ${p.course}°`),
    ignition === undefined ? figure("Ignition", "–", "it has not said") : figure("Ignition", ignition ? "On" : "Off"),
  ];
}

/**
 * Returns a tracker's cards, and the function that brings them up to date.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function trackerCards(name, signal) {
  const track = trackCard(name, signal);
  const [statusList, readingLists, unknownList] = [pending(), pending(), h("div", {})];
  statusList.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && acknowledge(name, target.value));
  const unknown = card("Not understood", h("div", { class: "unknown" }, unknownList,
    h("small", {}, "To see the bytes, run ", h("code", {}, `mooring devices watch ${name}`))));

  /** @param {Terminal} t */
  function show(t) {
    track.show(t);
    update(statusList, status(t));
    update(readingLists, ...readings(t));
    update(unknownList, badges(t.tracker?.unknown, "warn"));
    unknown.hidden = !t.tracker?.unknown;
  }
  return { track: track.element, status: card("Status", statusList), readings: card("Readings", readingLists), unknown, show };
}
