// Calls the JSON API, and holds the sign-in session. The token is stored in localStorage instead of a cookie,
// because a cookie is shared with the host's other ports, and the browser sends it with every request.

/** @typedef {import("./types").Answers} Answers */

/** An error that the API returned. For a bad selector, column is the position of the mistake. */
export class ApiError extends Error {
  /** @param {{error: string, code: string, column?: number}} body */
  constructor(body) {
    super(body.error);
    this.code = body.code;
    this.column = body.column;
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

  /** @param {string} reason */
  end(reason) {
    localStorage.removeItem("token");
    dispatchEvent(new CustomEvent("signedout", { detail: reason }));
  },
};

/**
 * A JSON reviver that reads a large integer as a BigInt, so that it is not rounded. It needs a browser that passes the source text.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exactIntegers(_, value, context) {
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
    answer = JSON.parse(await response.text(), /^(browse|request)/.test(path) ? exactIntegers : undefined);
  } catch {
    throw new ApiError({ code: "unreachable", error: "the server does not answer; check that it is running, and check the network" });
  }
  if (response.ok) return answer;
  if (response.status === 401 && path !== "session") session.end("Your session has ended. Sign in again.");
  throw new ApiError(answer);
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
  const params = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  return call(`${path}?${params}`, session.token(), { signal });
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

/**
 * Returns an error's message as a sentence, with a capital letter and a full stop.
 * @param {unknown} error
 */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}
