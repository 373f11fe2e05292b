// Formats numbers, times and links for display.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const rate = (n) => (n < 100 ? fine : whole).format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @type {(n: number, noun: string) => string} */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${rate(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number | undefined} ms */
export const millis = (ms) => (ms ? `${ms < 0.1 ? ms.toFixed(2) : rate(ms)} ms` : "");

/** @param {string | number | undefined} time */
export function ago(time) {
  if (!time) return "never";
  const s = Math.max(0, (Date.now() - new Date(time).getTime()) / 1000);
  if (s < 5) return "just now";
  const [n, unit] = s < 60 ? [s, "s"] : s < 3600 ? [s / 60, "min"] : s < 172800 ? [s / 3600, "h"] : [s / 86400, "days"];
  return `${Math.floor(n)} ${unit} ago`;
}

/** @param {string | number | undefined} time */
export const moment = (time) => (time ? new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }) : "");

/**
 * Returns a date and time that is short enough for a list.
 * @param {string} time
 */
export const stamp = (time) => new Date(time).toLocaleString(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

/**
 * Returns a token's name as the pages show it. Whoever signs in with a link has the console's own name.
 * @param {string} name
 */
export const user = (name) => (name === "mooring/console" ? "Admin" : name);

/**
 * Returns text as a string in a selector.
 * @param {string} text
 */
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { hour12: false });

/** @type {(n: number, sides: string) => string} */
export const degrees = (n, sides) => `${Number(Math.abs(n).toFixed(4))}°${sides[n < 0 ? 1 : 0]}`;

/** @param {import("./types").Point} point */
export const place = ({ lat, lon }) => `${degrees(lat, "NS")}, ${degrees(lon, "EW")}`;

/**
 * Returns an identifier, such as power-cut, as the words that start a sentence.
 * @param {string} name
 */
export const words = (name) => (name === "sos" ? "SOS" : name.charAt(0).toUpperCase() + name.slice(1).replace(/[-_]/g, " "));

/** @type {Record<string, string>} The kinds of NAT, from the most open to the least. */
export const kinds = {
  open: "Open",
  firewall: "Firewall",
  "full-cone": "Full cone",
  "restricted-cone": "Restricted cone",
  "port-restricted": "Port-restricted",
  symmetric: "Symmetric",
  "udp-blocked": "UDP blocked",
  unknown: "Unknown",
};

/**
 * Returns the URL of one of the console's pages.
 * @param {string} page
 * @param {Record<string, string>} query
 */
export function href(page, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${page}${given && "?"}${given}`;
}
