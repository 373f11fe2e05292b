import { ApiError, get, post, sentence, session } from "../api.js";
import { commandForm } from "../command.js";
import { desiredEditor } from "../desired.js";
import { confirm } from "../dialog.js";
import { fill, h, update } from "../dom.js";
import { ago, href, kinds, millis, moment, plural } from "../format.js";
import { labelEditor } from "../labels.js";
import { messageList } from "../messages.js";
import { card, empty, facts, figure, heading, notice, pending, state, toast } from "../parts.js";
import { poll } from "../poll.js";
import { REMOVING, REVOKING } from "../selection.js";
import { timeline } from "../timeline.js";
import { isTracker, trackerCards, trackerFigures } from "../tracker.js";

/** @typedef {import("../types").Answers["terminal"]} Terminal */

/**
 * Returns the shared name that an instance is connected under, or "" for any other name. Labels, tokens and topics belong to the shared name.
 * @param {string} name
 */
const sharedNameOf = (name) => name.match(/^(.*?)\/~/)?.[1] ?? "";

/** @param {Terminal} t */
function figures(t) {
  const lastSeen = t.last_seen ? `last seen ${ago(t.last_seen)}` : "it has never connected";
  if (isTracker(t)) return [figure("State", state(t), t.link ? `connected ${ago(t.link.since)}` : lastSeen), ...trackerFigures(t)];
  const has = `it has ${[t.session && "a login session", t.link ? "a connection" : "no connection"].filter(Boolean).join(" and ")}`;
  return [
    figure("State", state(t), t.online ? has : lastSeen),
    figure("NAT", kinds[t.kind] ?? t.kind, t.kind === "unknown" ? "it has reported none" : t.online ? "by its own test" : "when last online"),
    figure("Round trip", millis(t.session?.rtt_ms) || "–", t.session ? "when it last tested its path" : "it has no login session"),
    figure("Connected", t.link ? ago(t.link.since) : "–", t.link ? moment(t.link.since) : "it has no gateway connection"),
  ];
}

/** @param {Terminal} t */
function path(t) {
  const address = (/** @type {string | undefined} */ text) => text && h("span", { class: "mono" }, text);
  const noVerdict = t.session
    ? "The NAT test is incomplete. It needs a login server with a second address."
    : "No NAT test has finished.";
  return facts([
    ["Client id", t.client_id],
    ["Public address", address(t.public)],
    ["Connected from", address(t.link?.from)],
    ["Login server", address(t.session?.server)],
    ["NAT mapping", t.session?.mapping],
    ["NAT filtering", t.session?.filtering],
    ["Verdict", t.verdict ?? noVerdict],
    ["Why it left", !t.online && t.last_seen && t.left],
  ]);
}

/**
 * Returns the buttons that act on a terminal, each only for the roles that may use it.
 * @param {Terminal} t
 * @param {() => void} onChange
 */
function actions({ name, device }, onChange) {
  /** @type {(verb: string, text: string, act: () => Promise<string>) => HTMLButtonElement} */
  const button = (verb, text, act) => h("button", {
    class: "danger", name: verb.toLowerCase(), click: () => confirm({ title: `${verb} ${name}?`, verb, text, danger: true }, act),
  }, verb);
  const disconnecting = "This closes its gateway connection, and fails the requests that it is answering. " +
    "Its mailbox is kept, and it may connect again.";
  const disconnect = button("Disconnect", disconnecting, async () => {
    await post("disconnect", { name });
    onChange();
    return `Disconnected ${name}.`;
  });
  const revoke = button("Revoke", REVOKING, async () => {
    await post("revoke", { name });
    onChange();
    return `Revoked ${name}.`;
  });
  const remove = button("Remove", REMOVING, async () => {
    const { messages } = await post("unregister", { name });
    const outcome = `Removed ${name}, with ${plural(messages, "message")}.`;
    addEventListener("hashchange", () => toast(outcome), { once: true }); // each page has its own place for these
    location.assign(href("fleet"));
    return outcome;
  });
  const forAdmins = session.isAdmin() && !sharedNameOf(name) ? [!device && revoke, remove] : []; // a device has no token
  const element = h("div", { class: "actions" }, session.mayOperate() && disconnect, ...forAdmins);
  return { element, disconnect };
}

/**
 * @param {string} name
 * @param {HTMLElement} container
 * @param {AbortSignal} round
 */
async function showMail(name, container, round) {
  const { messages, more } = await get("browse", { queue: name, limit: 8 }, round).catch((error) => {
    if (error instanceof ApiError && error.code === "nobody") return { messages: [], more: false };
    throw error;
  });
  const onward = more ? "Browse the rest" : session.isAdmin() ? "Browse or purge" : "Browse";
  update(container,
    messages.length > 0 ? messageList(messages, container)
      : empty("No messages are waiting", "Persistent messages stay here until the terminal consumes them."),
    messages.length > 0 && h("a", { class: "onward", href: href("queue", { name }) }, onward));
}

/**
 * @param {string} name
 * @param {HTMLElement} container
 * @param {(retained: import("../types").Answers["retained"]) => void} showDesired
 * @param {AbortSignal} round
 */
async function showRetained(name, container, showDesired, round) {
  const pattern = `topic:${name}/*`;
  try {
    const retained = await get("retained", { name }, round);
    showDesired(retained);
    update(container,
      retained.messages.length > 0 ? messageList(retained.messages, container)
        : empty("No retained values", "Those of ", h("code", {}, pattern), " appear here."),
      retained.more && h("a", { class: "onward", href: href("retained", { pattern }) }, "See the rest"));
  } catch (error) {
    // The scope may cover a terminal but not its topics, and a long name leaves no room for any.
    if (!(error instanceof ApiError && ["forbidden", "invalid"].includes(error.code))) throw error;
    update(container, empty("Its topics are not available", sentence(error)));
  }
}

/**
 * Returns the content of the page, and the function that brings it up to date.
 * @param {Terminal} first the first answer, which says whether the terminal is a tracker
 * @param {() => void} refresh
 * @param {AbortSignal} signal
 */
function layout(first, refresh, signal) {
  const { name } = first;
  const shared = sharedNameOf(name);
  const changed = () => {
    refresh();
    records.refresh();
  };
  const [addresses, values, mail] = [pending(), pending(), pending()];
  const totals = h("div", { class: "figures" });
  const [buttons, labels, desired, records] = [actions(first, changed), labelEditor(name, changed), desiredEditor(changed), timeline(name, signal)];
  const settings = card("Desired settings", desired.element);
  const labelCard = !shared && card("Labels", labels.element);
  const tracker = isTracker(first) && trackerCards(name, signal);
  const commands = session.mayOperate() && card("Send a command", commandForm(name, isTracker(first), changed));
  const columns = tracker
    ? [[tracker.track, records.element, labelCard], [tracker.status, commands, tracker.readings, tracker.unknown]]
    : [[labelCard, records.element, card("Addresses and path", addresses)], [commands, !shared && settings, !shared && card("Retained values", values)]];
  const details = h("div", { class: "halves columns" }, h("div", {}, ...columns[0]), h("div", {}, ...columns[1], card("Mailbox", mail)));

  /** @type {(t: Terminal, round: AbortSignal) => Promise<void>} */
  async function show(t, round) {
    buttons.disconnect.disabled = !t.link;
    update(totals, ...figures(t));
    labels.show(t.labels);
    if (tracker) tracker.show(t);
    else update(addresses, path(t));
    await Promise.all([shared || tracker || showRetained(name, values, desired.show, round), showMail(name, mail, round)]);
    settings.hidden = desired.element.hidden;
  }
  return { buttons: buttons.element, sections: [totals, details], show };
}

/** @type {import("../types").Page} */
export function terminal(query, signal) {
  const name = query.get("name") ?? "";
  const shared = sharedNameOf(name);
  const [errorNotice, buttons] = [notice(), h("div", {})];
  const page = h("div", {},
    h("a", { class: "back", href: href("fleet") }, "Fleet"),
    heading(name, shared && `One connection of the shared name ${shared}.`, buttons), errorNotice);
  /** @type {ReturnType<typeof layout> | undefined} */
  let content;
  const refresh = poll(signal, errorNotice, async (round) => {
    const t = await get("terminal", { name }, round);
    if (!content) {
      content = layout(t, refresh, signal);
      fill(buttons, content.buttons);
      page.append(...content.sections);
    }
    await content.show(t, round);
  });
  addEventListener("acknowledged", refresh, { signal });
  return page;
}
