// Words for the records of history, and a terminal's timeline.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { count, moment, place, stamp, user, words } from "./format.js";
import { Pager, choice, downloadButton, empty, notice, pending } from "./parts.js";
import { poll } from "./poll.js";

/** @typedef {import("./types").HistoryRecord} HistoryRecord */

/** @type {Record<string, [string, string]>} The types of record, each with its title and tone. */
const types = {
  linked: ["Connected to a gateway from", "good"],
  unlinked: ["Connection closed:", ""],
  "logged-in": ["Logged in at", "good"],
  "logged-out": ["Login session ended:", ""],
  moved: ["Moved from", "warn"],
  refused: ["Refused:", "bad"],
  enrolled: ["Enrolled", "good"],
  issued: ["Issued", "good"],
  revoked: ["Revoked", "bad"],
  removed: ["Removed", "bad"],
  purged: ["Purged", "bad"],
  deleted: ["Deleted", "bad"],
  disconnected: ["Disconnected", "warn"],
  acknowledged: ["Acknowledged", "good"],
  sos: ["SOS", "bad"],
  "fence-enter": ["Entered", "info"],
  "fence-exit": ["Left", "info"],
  other: ["Other alarm", "warn"],
  "backed-up": ["Backed up", "info"],
};

/**
 * Returns a record's title and tone.
 * @param {HistoryRecord} record
 */
export function describe({ type = "", kind }) {
  return types[type] ?? [words(type), kind === "audit" ? "info" : "warn"];
}

/** @param {HistoryRecord} record */
export const detail = ({ detail, repeats }) => [detail, repeats && `(${count(repeats + 1)} times)`].filter(Boolean).join(" ");

/** @param {import("./types").Place} p */
function positionText(p) {
  const ignition = p.ignition !== undefined && `ignition ${p.ignition ? "on" : "off"}`;
  return [place(p), `${count(p.speed)} km/h`, ignition, ...p.alarms?.map(words) ?? []].filter(Boolean).join(", ");
}

/**
 * Returns a record's title, its tone and its particulars.
 * @param {HistoryRecord} record
 */
function wording(record) {
  const p = record.position;
  if (p && record.kind === "position") return [p.valid ? "At" : "No fix, at", p.alarms ? "bad" : "", positionText(p)];
  return [...describe(record), [detail(record), p && `at ${place(p)}`].filter(Boolean).join(" ")];
}

/** @param {HistoryRecord} record */
function entry(record) {
  const [title, tone, particulars] = wording(record);
  return h("li", { class: tone },
    h("span", {}, title, record.actor && " by ", record.actor && h("strong", {}, user(record.actor)),
      record.actor && particulars ? ": " : " ", h("span", { class: "faint" }, particulars)),
    h("time", { title: moment(record.time) }, stamp(record.time)));
}

/**
 * Returns a card that pages through a terminal's history.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function timeline(name, signal) {
  const [errorNotice, list] = [notice(), pending()];
  const pager = new Pager(() => refresh());
  // A tracker's positions would crowd out all else, so they are shown only by themselves.
  const kind = choice("Records to show", [
    ["presence,event,audit", "All events"], ["event", "Alarms"], ["presence", "Connections"], ["audit", "Actions"], ["position", "Positions"],
  ], "", () => {
    pager.rewind();
    refresh();
  });
  const refresh = poll(signal, errorNotice, async (round) => {
    const { records, cursor } = await get("history", { name, kind: kind.value, cursor: pager.cursor, limit: 12 }, round);
    pager.show(records.length, cursor);
    update(list, records.length > 0 ? h("ol", { class: "events" }, ...records.map(entry)) : empty("Nothing is recorded"));
  });
  const save = downloadButton("history", () => ({ name, kind: kind.value, format: "csv" }));
  const element = h("section", { class: "card timeline" },
    h("div", { class: "toolbar" }, h("h2", {}, "Timeline"), kind, save), errorNotice, list, pager.element);
  return { element, refresh };
}
