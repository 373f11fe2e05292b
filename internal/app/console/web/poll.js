// Keeps a part of a page current.

import { sentence } from "./api.js";
import { update } from "./dom.js";

const EVERY = 2000;

/**
 * Calls load now and every two seconds, while the tab shows and until the page is left.
 * What was loaded last stays up through a failure, which the notice tells of.
 * @param {AbortSignal} signal
 * @param {HTMLElement} notice
 * @param {(signal: AbortSignal) => Promise<void>} load
 * @returns {() => void} starts over at once, giving up a call in progress
 */
export function poll(signal, notice, load) {
  let round = new AbortController();
  let timer = 0;
  const stop = () => {
    round.abort();
    clearTimeout(timer);
  };
  const again = async () => {
    stop();
    if (signal.aborted) return;
    const mine = (round = new AbortController());
    const began = performance.now();
    let trouble = "";
    await load(mine.signal).catch((error) => (trouble = sentence(error)));
    if (mine.signal.aborted) return;
    update(notice, trouble);
    // A costly question, such as a selector over a deep queue, is asked less often.
    timer = setTimeout(() => document.hidden || again(), Math.max(EVERY, 4 * (performance.now() - began)));
  };
  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", () => document.hidden || again(), { signal });
  queueMicrotask(again);
  return again;
}
