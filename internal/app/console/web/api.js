// Calls the JSON API, and keeps the session. Its token lies in localStorage, which unlike
// a cookie is not shared with the host's other ports, and goes nowhere unasked.

/** @typedef {import("./types").Answers} Answers */

export class Refusal extends Error {
  /** @param {{error: string, code: string, column?: number}} told */
  constructor(told) {
    super(told.error);
    this.code = told.code;
    this.column = told.column;
  }
}

export const session = {
  token: () => localStorage.getItem("token") ?? "",
  name: () => localStorage.getItem("name") ?? "",

  /** @param {{ticket?: string, token?: string}} proof */
  async begin({ ticket, token = "" }) {
    /** @type {Answers["session"]} */
    const granted = await call("session", token, { method: "POST", body: JSON.stringify({ ticket }) });
    localStorage.setItem("name", granted.name);
    localStorage.setItem("token", granted.token);
  },

  /** @param {string} why */
  end(why) {
    localStorage.removeItem("token");
    dispatchEvent(new CustomEvent("signedout", { detail: why }));
  },
};

/**
 * Keeps the digits of an integer that a double would round, where the browser tells them.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exact(_, value, context) {
  const source = typeof value === "number" && !Number.isSafeInteger(value) ? context?.source : undefined;
  return source && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

/**
 * @param {string} path
 * @param {string} token
 * @param {RequestInit} options
 */
async function call(path, token, options) {
  let response, answer;
  try {
    response = await fetch(`api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
    answer = JSON.parse(await response.text(), /^(browse|request)/.test(path) ? exact : undefined);
  } catch {
    throw new Refusal({ code: "unreachable", error: "the server does not answer; check that it runs, and the network" });
  }
  if (response.ok) return answer;
  if (response.status === 401 && path !== "session") session.end("Your session has ended. Sign in again.");
  throw new Refusal(answer);
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answers[Path]>}
 */
export function get(path, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== "");
  return call(`${path}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`, session.token(), { signal });
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {object} body
 * @returns {Promise<Answers[Path]>}
 */
export function post(path, body) {
  return call(path, session.token(), { method: "POST", body: JSON.stringify(body) });
}

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}
