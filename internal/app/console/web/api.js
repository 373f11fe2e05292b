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
  // The role and the scope only decide which controls are shown. The gateway enforces them.
  role: () => localStorage.getItem("role") ?? "admin",
  /** @returns {string[]} */
  scope: () => JSON.parse(localStorage.getItem("scope") ?? "[]"),
  isAdmin: () => session.role() === "admin",
  mayOperate: () => session.role() !== "viewer",

  /** @param {{ticket?: string, token?: string}} proof */
  async begin({ ticket, token = "" }) {
    /** @type {Answers["session"]} */
    const granted = await call("session", token, { method: "POST", body: JSON.stringify({ ticket }) });
    localStorage.setItem("name", granted.name);
    localStorage.setItem("role", granted.role);
    localStorage.setItem("scope", JSON.stringify(granted.scope));
    localStorage.removeItem("offer-map");
    localStorage.removeItem("offer-refused");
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

/** @returns {never} It throws the error for a call that broke off. */
function unreachable() {
  throw new ApiError({ code: "unreachable", error: "the server does not answer; check that it is running, and check the network" });
}

/**
 * Makes a call, and returns what read makes of a successful response.
 * @param {string} path
 * @param {string} token
 * @param {RequestInit} options
 * @param {(response: Response) => Promise<any>} [read]
 */
async function call(path, token, options, read) {
  /** @param {Response} response */
  const readJSON = async (response) => JSON.parse(await response.text(), /^(browse|request|retained)/.test(path) ? exactIntegers : undefined);
  let response, answer;
  try {
    response = await fetch(`api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
    answer = await (response.ok && read ? read : readJSON)(response);
  } catch {
    return unreachable();
  }
  if (response.ok) return answer;
  if (response.status === 401 && path !== "session") session.end("Your session has ended. Sign in again.");
  throw new ApiError(answer);
}

/** @type {(path: string, query: Record<string, string | number>) => string} */
function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== "");
  return `${path}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answers[Path]>}
 */
export function get(path, query, signal) {
  return call(withQuery(path, query), session.token(), { signal });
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

/** @type {(path: "import", file: Blob) => Promise<Answers["import"]>} */
export const postFile = (path, file) => call(path, session.token(), { method: "POST", body: file });

/**
 * Has the browser save a file that the API sends.
 * @param {string} path
 * @param {Record<string, string>} query
 */
export async function download(path, query) {
  const file = await call(withQuery(path, query), session.token(), {}, (response) => response.blob());
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `mooring-${path}.${query.format ?? "csv"}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000); // the browser may not have read it yet
}

/**
 * Sends a command to many terminals. It reads the server-sent events itself, because an EventSource cannot send a token.
 * @param {object} command
 * @param {(done: number, total: number) => void} progress
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types").Tally>}
 */
export async function commandMany(command, progress, signal) {
  /** @param {Response} response */
  async function readLastEvent(response) {
    const reader = /** @type {ReadableStream} */ (response.body).getReader();
    const decoder = new TextDecoder();
    for (let unread = "", part = await reader.read(); !part.done; part = await reader.read()) {
      const events = (unread + decoder.decode(part.value, { stream: true })).split("\n\n");
      unread = events.pop() ?? "";
      for (const event of events) {
        const [, name, json] = event.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
        const data = JSON.parse(json);
        if (name !== "progress") return { name, data };
        progress(data.done, data.total);
      }
    }
    return unreachable();
  }
  const body = JSON.stringify({ ...command, progress: true });
  const { name, data } = await call("command", session.token(), { method: "POST", body, signal }, readLastEvent);
  if (name === "error") throw new ApiError(data);
  return data;
}

/**
 * Returns an error's message as a sentence, with a capital letter and a full stop.
 * @param {unknown} error
 */
export function sentence(error) {
  const text = (error instanceof Error ? error.message : String(error)).replace("invalid: invalid", "invalid");
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}
