// Shows a list of messages. Each is a one-line summary that expands to its details.

import { h } from "./dom.js";
import { ago, bytes, literal, moment, plural } from "./format.js";
import { badge, facts } from "./parts.js";

/** @typedef {import("./types").Message} Message */

const MAX_BODY_LENGTH = 20000; // the most characters of a body that are shown

/** @type {(_: string, value: unknown) => unknown} */
const printable = (_, value) => (typeof value === "bigint" ? String(value) : value);

/** @param {Message} m */
export function bodyText(m) {
  if (m.body_base64 !== undefined && m.value === undefined) {
    const data = atob(m.body_base64);
    const hex = [...data.slice(0, 256)].map((c) => c.charCodeAt(0).toString(16).padStart(2, "0"));
    return `${bytes(data.length)} of binary: ${hex.join(" ")}${data.length > hex.length ? " …" : ""}`;
  }
  const text = m.body ?? JSON.stringify(m.value, printable, 2);
  return text.length > MAX_BODY_LENGTH ? `${text.slice(0, MAX_BODY_LENGTH)}… (the API gives the rest)` : text;
}

/**
 * Returns an element for each property, written in the syntax of a selector.
 * @param {Message} m
 */
function properties(m) {
  return Object.entries(m.properties).map(([key, value]) =>
    h("code", {}, `${key} = ${typeof value === "string" ? literal(value) : value}`));
}

/**
 * @param {Message} m
 * @param {((m: Message) => void) | undefined} remove
 */
function message(m, remove) {
  const dead = m.dead_letter;
  const body = bodyText(m);
  const chips = properties(m);
  return h("details", { "data-id": `${m.id} ${m.origin}` },
    h("summary", {},
      h("span", { class: m.retained ? "sender topic" : "sender" }, m.retained ? m.to : m.from),
      h("span", { class: "gist" }, m.type && badge(m.type), body.slice(0, 200) || h("span", { class: "faint" }, "No body")),
      h("span", { class: "chips" },
        ...(m.origin ? [badge(`from ${m.origin}`, "warn")] : chips.slice(0, 3).map((chip) => chip.cloneNode(true)))),
      h("time", { title: moment(m.time) }, ago(m.time))),
    body && h("pre", {}, body),
    facts([
      ["Properties", chips.length > 0 && h("span", { class: "chips" }, ...chips)],
      ["From", m.from], ["To", m.to], ["Dead letter of", m.origin], ["ID", m.id], ["Group", m.group],
      ["Cause", dead && `${dead.cause} after ${plural(dead.deliveries, "attempt")}, ${moment(dead.time)}`], ["Last error", dead?.reason],
      ["Due", moment(m.due)], ["Sender's ID", m.sender_id], ["Sender's time", moment(m.sender_time)],
      ["Stored", moment(m.time)], ["Expires", moment(m.expires)], ["Priority", String(m.priority)], ["Deliveries", m.deliveries],
      ["Correlation ID", m.correlation_id], ["Reply to", m.reply_to], ["Transient", m.transient && "yes"],
    ]),
    remove && h("div", { class: "actions" }, h("button", { class: "danger", click: () => remove(m) }, "Delete this message")));
}

/**
 * Returns the list for container. Messages that are expanded in container now stay expanded.
 * @param {Message[]} messages
 * @param {Element} container
 * @param {(m: Message) => void} [remove] If it is given, each message has a button that calls it.
 */
export function messageList(messages, container, remove) {
  const open = new Set([...container.querySelectorAll("details[open]")].map((details) => details.getAttribute("data-id")));
  const list = messages.map((m) => message(m, remove));
  for (const details of list) details.open = open.has(details.getAttribute("data-id"));
  return h("div", { class: "messages" }, ...list);
}
