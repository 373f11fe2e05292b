import { get, session } from "../api.js";
import { h, update } from "../dom.js";
import { ago, count, href, kinds, plural, rate } from "../format.js";
import { badge, card, choice, empty, figure, heading, notice, pending, table } from "../parts.js";
import { Plot } from "../plot.js";
import { poll } from "../poll.js";

/** @typedef {import("../types").Answers["overview"]} Overview */

const MINUTE = 60000;
const roles = ["balancer", "login", "gateway"];

/** @param {import("../types").Server} server */
function serverRow({ role, address, load, rates }) {
  const [title, loadText, rateText] =
    role === "balancer" ? ["Balancer", "", `${rate(rates.requests)} requests/s`]
    : role === "login" ? ["Login server", plural(load, "session"), `${rate(rates.heartbeats)} heartbeats/s`]
    : ["Gateway", plural(load, "client"), `${rate(rates.messages)} messages/s`];
  return [h("span", { class: "state on" }, title), address, loadText, rateText];
}

/** @param {Overview} now */
function byKind(now) {
  if (now.online === 0) return empty("Nobody is online", "Terminals are counted here once they connect.");
  const rows = Object.entries(kinds).filter(([kind]) => now.kinds[kind]).map(([kind, title]) =>
    h("a", { href: href("fleet", { kind, online: "true" }) },
      h("span", {}, title),
      h("progress", { value: now.kinds[kind], max: now.online, "aria-hidden": "true" }),
      h("strong", {}, count(now.kinds[kind])),
      h("small", {}, `${Math.round((100 * now.kinds[kind]) / now.online)}%`)));
  return h("div", { class: "bars" }, ...rows,
    now.kinds.unknown && h("small", {}, "Unknown includes trackers and services, which run no NAT test."));
}

/** @param {Overview} now */
function fleetFigures(now) {
  return [
    figure("Terminals online", count(now.online), `of ${count(now.known)} known`),
    figure("Offline", count(now.known - now.online), h("a", { href: href("fleet", { online: "false" }) }, "See which")),
  ];
}

/** @param {Overview} now */
function figures(now) {
  const of = (/** @type {string} */ role) => now.servers.filter((s) => s.role === role);
  const load = (/** @type {string} */ role) => count(of(role).reduce((sum, s) => sum + s.load, 0));
  return [
    ...fleetFigures(now),
    figure("Login sessions", load("login"), `on ${plural(of("login").length, "login server")}`),
    figure("Gateway connections", load("gateway"), `on ${plural(of("gateway").length, "gateway")}`),
  ];
}

/**
 * The overview for a token with a scope, which sees nothing of the servers.
 * @param {AbortSignal} signal
 */
function scopeOverview(signal) {
  const [errorNotice, nats, offline] = [notice(), pending(), pending()];
  const totals = h("div", { class: "figures" });
  poll(signal, errorNotice, async (round) => {
    const now = await get("overview", {}, round);
    update(totals, ...fleetFigures(now),
      figure("Registered", count(now.registered), `of ${count(now.known)} known`), figure("Trackers", count(now.devices), "and other devices"));
    update(nats, byKind(now));
    const { terminals } = await get("fleet", { online: "false", sort: "last_seen", descending: "true", limit: 8 }, round);
    const rows = terminals.map((t) => [h("a", { href: href("terminal", { name: t.name }) }, t.name), t.left ?? "", ago(t.last_seen)]);
    update(offline, rows.length > 0 ? table([["Name", "name"], ["Why it left"], ["Last seen", "number"]], rows) : empty("Nobody is offline"));
  });
  return h("div", {},
    heading("Overview", `The terminals in ${session.scope().join(", ")}, live.`), errorNotice, totals,
    h("div", { class: "halves" }, card("Offline, the latest first", offline), card("Online by kind of NAT", nats)));
}

/** @type {import("../types").Page} */
export function overview(_, signal) {
  if (session.scope().length > 0) return scopeOverview(signal);
  const [errorNotice, servers, nats] = [notice(), pending(), pending()];
  const totals = h("div", { class: "figures" });
  const plots = [
    new Plot("Messages", "messages"), new Plot("Heartbeats", "heartbeats"), new Plot("Logins", "logins"), new Plot("Retries", "retries"),
  ];
  /** @type {import("../types").Sample[]} */
  let samples = [];
  const draw = () => {
    // If the server has just started, shorten the time axis so that its few samples fill the plots.
    const known = (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);
    for (const plot of plots) plot.show(samples, Math.min(Number(span.value) * MINUTE, Math.max(known, MINUTE / 2)));
  };
  const span = choice("Time shown", [["1", "Last minute"], ["5", "Last 5 minutes"], ["15", "Last 15 minutes"]], "5", draw);

  poll(signal, errorNotice, async (round) => {
    const now = await get("overview", { since: samples.at(-1)?.time ?? 0 }, round);
    samples = [...samples, ...now.samples].slice(-451);
    draw();
    const rows = roles.flatMap((role) => {
      const present = now.servers.filter((s) => s.role === role).map(serverRow);
      return present.length > 0 ? present : [[badge(`No ${role} server reports`, "bad"), "", "", ""]];
    });
    update(totals, ...figures(now));
    update(servers, table([["Tier"], ["Address", "address wide"], ["Load", "number"], ["Rate", "number flowing"]], rows));
    update(nats, byKind(now));
  });
  return h("div", {},
    heading("Overview", "The cluster and its traffic, live.", span), errorNotice, totals,
    h("div", { class: "halves" }, ...plots.map((plot) => plot.element), card("Tiers", servers), card("Online by kind of NAT", nats)));
}
