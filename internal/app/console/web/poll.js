// Refreshes a part of a page at regular intervals.

import { sentence } from "./api.js";
import { update } from "./dom.js";

const INTERVAL_MS = 2000;

/**
 * Calls load now and then every two seconds, while the tab is visible and until signal is aborted.
 * If a call fails, the page keeps its last content, and notice shows the error.
 * @param {AbortSignal} signal
 * @param {HTMLElement} notice
 * @param {(signal: AbortSignal) => Promise<void>} load
 * @param {{whileHidden?: boolean}} [options] With whileHidden, it goes on in a hidden tab.
 * @returns {() => void} a function that refreshes at once, and aborts any call in progress
 */
export function poll(signal, notice, load, options = {}) {
  let round = new AbortController();
  let timer = 0;
  const stop = () => {
    round.abort();
    clearTimeout(timer);
  };
  const refresh = async () => {
    stop();
    if (signal.aborted) return;
    const mine = new AbortController();
    round = mine;
    const began = performance.now();
    let failure = "";
    await load(mine.signal).catch((error) => (failure = sentence(error)));
    if (mine.signal.aborted) return;
    update(notice, failure);
    // A slow call, such as a selector over a deep queue, is repeated less often.
    timer = setTimeout(() => (document.hidden && !options.whileHidden) || refresh(), Math.max(INTERVAL_MS, 4 * (performance.now() - began)));
  };
  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  queueMicrotask(refresh);
  return refresh;
}
