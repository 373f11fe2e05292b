// A line plot of one rate over the last minutes.

import { h, svg, update } from "./dom.js";
import { clock, compact, rate } from "./format.js";

const WIDTH = 600;
const HEIGHT = 100;

/**
 * Returns the top of the y axis: the smallest round number that is not below n, and whose half is round too.
 * @param {number} n
 */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= n) ?? 10);
}

export class Plot {
  /**
   * @param {string} title
   * @param {keyof import("./types").Rates} key
   */
  constructor(title, key) {
    this.key = key;
    /** @type {import("./types").Sample[]} */
    this.samples = [];
    this.span = 1;
    /** @type {number | undefined} The pointer's position, from 0 at the left to 1 at the right. */
    this.pointer = undefined;
    this.reading = h("p", {});
    this.scale = h("div", { class: "scale" });
    this.times = h("div", { class: "times" });
    this.drawing = svg("svg", {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} per second, over time`,
      pointermove: (/** @type {PointerEvent} */ event) => {
        const box = this.drawing.getBoundingClientRect();
        this.point((event.clientX - box.left) / box.width);
      },
      pointerleave: () => this.point(undefined),
    });
    this.element = h("section", { class: `card plot ${key}` },
      h("header", {}, h("h2", {}, title), this.reading), this.scale, this.drawing, this.times);
  }

  /** @param {number | undefined} pointer */
  point(pointer) {
    this.pointer = pointer;
    this.show(this.samples, this.span);
  }

  /**
   * @param {import("./types").Sample[]} samples
   * @param {number} span in milliseconds
   */
  show(samples, span) {
    const last = samples.at(-1);
    if (!last) return;
    this.samples = samples;
    this.span = span;
    const from = last.time - span;
    const shown = samples.filter((s) => s.time >= from);
    const top = ceiling(Math.max(...shown.map((s) => s[this.key])));
    const x = (/** @type {number} */ time) => (((time - from) / span) * WIDTH).toFixed(1);
    const line = shown.map((s) => `${x(s.time)},${(HEIGHT * (1 - s[this.key] / top)).toFixed(1)}`).join(" ");
    const { pointer } = this;
    const read = pointer === undefined ? last : shown.find((s) => s.time >= from + pointer * span - 1000) ?? last;
    const grid = [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("");
    const cursor = read === last ? "" : `M${x(read.time)} 0V${HEIGHT}`;
    this.drawing.replaceChildren(
      svg("path", { class: "grid", d: grid + cursor }),
      svg("polygon", { points: `${x(shown[0].time)},${HEIGHT} ${line} ${WIDTH},${HEIGHT}` }),
      svg("polyline", { points: line }));
    update(this.reading, read !== last && `${clock(read.time)} · `, h("strong", {}, rate(read[this.key])), " /s");
    update(this.scale, ...[top, top / 2, 0].map((n) => h("span", {}, compact(n))));
    update(this.times, ...[from, from + span / 2, last.time].map((time) => h("span", {}, clock(time))));
  }
}
