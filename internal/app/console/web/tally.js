// A dialog that acts on many terminals, and shows the progress and then the tally.

import { ApiError, post, sentence } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h, update } from "./dom.js";
import { count, href, plural } from "./format.js";
import { bodyText } from "./messages.js";
import { badge, toast } from "./parts.js";

/** @typedef {import("./types").Tally} Tally */
/** @typedef {(done: number, total: number) => void} Progress */

const CONCURRENT_CALLS = 4;
const MAX_LISTED = 100; // terminals under one cause

/** @type {Record<string, string>} What the API's error codes mean for one terminal. */
const causeTitles = {
  nobody: "Not connected, or not known", timeout: "No answer in time", handler: "The terminal reported an error",
  left: "Disconnected before it replied", busy: "Busy", forbidden: "Not allowed", invalid: "Not possible",
  queue_full: "Its mailbox is full", disk_full: "The gateway's disk is full",
};

/** The codes whose error text would only repeat the title for each terminal. */
const plainCauses = ["nobody", "timeout"];

/**
 * @param {string} title
 * @param {HTMLElement} total
 * @param {[string, string][]} lines each a terminal's name and a text
 * @param {boolean} open
 */
function group(title, total, lines, open) {
  const items = lines.slice(0, MAX_LISTED).map(([name, text]) =>
    h("li", {}, h("a", { href: href("terminal", { name }), target: "_blank" }, name), " ", h("span", { class: "faint" }, text.slice(0, 200))));
  return h("details", { open }, h("summary", {}, h("span", {}, title), total),
    h("ul", { class: lines.every(([, text]) => !text) && "names" }, ...items, lines.length > MAX_LISTED && h("li", { class: "faint" }, `Only the first ${MAX_LISTED} are listed.`)));
}

/** @param {Tally} tally */
function tallyView({ selected, succeeded, failed, causes, failures, replies }) {
  const groups = Object.entries(causes).sort((a, b) => b[1] - a[1]).map(([code, n], i) =>
    group(causeTitles[code] ?? code, badge(count(n), "bad"),
      failures.filter((f) => f.code === code).map((f) => [f.name, plainCauses.includes(code) ? "" : f.error]), i === 0));
  if (replies.length > 0) {
    groups.push(group("Replies", badge(count(succeeded), "good"), replies.map((r) => [r.name, bodyText(r.message)]), failed === 0));
  }
  const tone = failed === 0 ? "good" : succeeded > 0 ? "warn" : "bad";
  return h("div", { class: "tally" },
    h("p", { class: `notice ${tone}` }, `${count(succeeded)} of ${plural(selected, "terminal")} succeeded`, failed > 0 && `, and ${count(failed)} failed`, "."),
    ...groups);
}

/**
 * Asks a question, and then does some work on many terminals. Closing the dialog stops the work.
 * @param {import("./dialog.js").Question} question
 * @param {(progress: Progress, signal: AbortSignal) => Promise<Tally>} work
 * @param {() => void} onEnd
 */
export function confirmMany(question, work, onEnd) {
  const closed = new AbortController();
  let reached = "";
  const { dialog, prompt, output, errorNotice, yes, no } = ask(question, async () => {
    const [bar, caption] = [h("progress", { "aria-label": "Progress" }), h("small", {}, "Starting…")];
    fill(output, bar, caption);
    update(errorNotice);
    update(no, "Stop");
    yes.disabled = true;
    try {
      const tally = await work((done, total) => {
        Object.assign(bar, { max: total || 1, value: done });
        reached = `${count(done)} of ${count(total)}`;
        update(caption, reached);
      }, closed.signal);
      fill(output, tallyView(tally));
      prompt.hidden = true;
      yes.hidden = true;
    } catch (error) {
      const partly = reached && ` It had finished with ${reached} terminals, and may have reached a few more.`;
      if (closed.signal.aborted) toast(`Stopped.${partly}`);
      fill(output);
      update(errorNotice, sentence(error), partly);
      yes.disabled = false;
    }
    update(no, "Close");
    no.focus();
    onEnd();
  });
  dialog.classList.add("roomy");
  dialog.addEventListener("close", () => closed.abort());
  addEventListener("hashchange", () => closed.abort(), { signal: closed.signal }); // another page removes the dialog without closing it
}

/**
 * Makes one call of the API for each name, and counts the outcomes.
 * @param {"revoke" | "unregister"} path
 * @param {string[]} names
 * @param {Progress} progress
 * @param {AbortSignal} signal
 */
export async function postEach(path, names, progress, signal) {
  /** @type {Tally} */
  const tally = { selected: names.length, succeeded: 0, failed: 0, causes: {}, failures: [], replies: [] };
  const remaining = names.values();
  async function work() {
    for (const name of remaining) {
      if (signal.aborted) throw new Error("stopped");
      try {
        await post(path, { name });
        tally.succeeded++;
      } catch (error) {
        if (!(error instanceof ApiError) || ["refused", "unreachable"].includes(error.code)) throw error;
        tally.failed++;
        tally.causes[error.code] = (tally.causes[error.code] ?? 0) + 1;
        tally.failures.push({ name, code: error.code, error: error.message });
      }
      progress(tally.succeeded + tally.failed, names.length);
    }
  }
  await Promise.all(Array.from({ length: CONCURRENT_CALLS }, work));
  return tally;
}
