// Draws the vehicles' map on a canvas, in the Web Mercator projection that map tiles use. A coordinate is
// a fraction of the world: x runs from 0 in the west to 1 in the east, and y from 0 in the north to 1 in the south.

import { h, inert, update } from "./dom.js";
import { degrees } from "./format.js";
import { iconButton } from "./parts.js";

/** @typedef {import("./types").Marker} Marker */

const TILE = 256;
const MAX_ZOOM = 18;
const MAX_TILES = 512;
const MAX_LABELS = 60;
/** What is brought into view fills this share of the map, and keeps clear of the buttons at its side. */
const FILL = 0.78;
const BUTTONS_WIDTH = 68;
/** The spacings, in degrees, that the grid of latitude and longitude may have. */
const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60];

/** @type {(n: number, least: number, most: number) => number} */
const clamp = (n, least, most) => Math.min(Math.max(n, least), most);
/** @param {number} lon */
const xOf = (lon) => lon / 360 + 0.5;
/** @param {number} lat */
const yOf = (lat) => 0.5 - Math.asinh(Math.tan((clamp(lat, -85, 85) * Math.PI) / 180)) / (2 * Math.PI);
/** @param {number} y */
const latOf = (y) => (Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) * 180) / Math.PI;
/** @type {(x: number, y: number, r: number) => Path2D} */
const circle = (x, y, r) => new Path2D(`M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`);

export class Chart {
  /**
   * @param {Map<string, Marker>} vehicles
   * @param {(terminal: string) => void} pick
   */
  constructor(vehicles, pick) {
    this.vehicles = vehicles;
    this.chosen = "";
    /** @type {import("./types").Point[]} A line to draw beneath the vehicles. */
    this.track = [];
    /** @type {Set<string>} The vehicles that have an open SOS. */
    this.urgent = new Set();
    this.template = "";
    /** @type {Map<string, HTMLImageElement>} */
    this.tiles = new Map();
    this.x = 0.5;
    this.y = 0.42;
    this.zoom = 2;
    this.frame = 0;
    /** Until the user moves the map, it keeps every vehicle in view. */
    this.following = true;
    let dragged = 0;
    /** @type {Record<string, () => void>} */
    const keys = {
      ArrowLeft: () => this.pan(80, 0), ArrowRight: () => this.pan(-80, 0),
      ArrowUp: () => this.pan(0, 80), ArrowDown: () => this.pan(0, -80),
      "+": () => this.magnify(1), "=": () => this.magnify(1), "-": () => this.magnify(-1), 0: () => this.fit(),
    };
    this.canvas = h("canvas", {
      tabindex: 0, role: "application", "aria-label": "Map. Arrow keys move it, plus and minus zoom, and 0 shows all vehicles.",
      keydown: (/** @type {KeyboardEvent} */ event) => {
        if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        keys[event.key]();
      },
      wheel: (/** @type {WheelEvent} */ event) => {
        event.preventDefault();
        const dx = event.offsetX - this.canvas.clientWidth / 2;
        const dy = event.offsetY - this.canvas.clientHeight / 2;
        this.magnify(-clamp(event.deltaY / 200, -1, 1), dx, dy);
      },
      pointerdown: (/** @type {PointerEvent} */ event) => {
        dragged = 0;
        this.canvas.setPointerCapture(event.pointerId);
      },
      pointermove: (/** @type {PointerEvent} */ event) => {
        if (!this.canvas.hasPointerCapture(event.pointerId)) return;
        dragged += Math.hypot(event.movementX, event.movementY);
        this.pan(event.movementX, event.movementY);
      },
      click: (/** @type {MouseEvent} */ event) => dragged < 4 && pick(this.nearest(event.offsetX, event.offsetY)),
    });
    new ResizeObserver(() => this.refresh()).observe(this.canvas);
  }

  /** The world's width in pixels. */
  get size() {
    return TILE * 2 ** this.zoom;
  }

  /** @type {(x: number, y: number) => [number, number]} */
  pixel(x, y) {
    return [(x - this.x) * this.size + this.canvas.clientWidth / 2, (y - this.y) * this.size + this.canvas.clientHeight / 2];
  }

  /** @type {(x: number, y: number) => string} */
  nearest(x, y) {
    let [found, least] = ["", 16];
    for (const v of this.vehicles.values()) {
      const [vx, vy] = this.pixel(xOf(v.lon), yOf(v.lat));
      const distance = Math.hypot(vx - x, vy - y);
      if (distance < least) [found, least] = [v.terminal, distance];
    }
    return found;
  }

  /** @type {(dx: number, dy: number) => void} */
  pan(dx, dy) {
    this.x = clamp(this.x - dx / this.size, 0, 1);
    this.y = clamp(this.y - dy / this.size, 0, 1);
    this.following = false;
    this.refresh();
  }

  /**
   * Zooms about a point, given in pixels from the middle.
   * @param {number} by
   */
  magnify(by, dx = 0, dy = 0) {
    this.pan(-dx, -dy);
    this.zoom = clamp(this.zoom + by, 1, MAX_ZOOM);
    this.pan(dx, dy);
  }

  /** @param {Marker} v */
  centre(v) {
    this.x = xOf(v.lon);
    this.y = yOf(v.lat);
    this.following = false;
    this.refresh();
  }

  fit() {
    this.following = true;
    this.refresh();
  }

  refresh() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  /** Sets the centre and the zoom so that every vehicle and the track are in view. */
  frameAll() {
    let [west, east, north, south] = [1, 0, 1, 0];
    for (const v of [...this.vehicles.values(), ...this.track]) {
      const [x, y] = [xOf(v.lon), yOf(v.lat)];
      [west, east, north, south] = [Math.min(west, x), Math.max(east, x), Math.min(north, y), Math.max(south, y)];
    }
    const width = clamp(this.canvas.clientWidth - 2 * BUTTONS_WIDTH, 1, FILL * this.canvas.clientWidth);
    const size = Math.min(width / (east - west), (FILL * this.canvas.clientHeight) / (south - north));
    this.x = (west + east) / 2;
    this.y = (north + south) / 2;
    this.zoom = clamp(Math.log2(size / TILE), 1, 14);
  }

  draw() {
    const { canvas } = this;
    const pen = canvas.getContext("2d");
    if (!pen || canvas.clientWidth === 0) return;
    if (this.following && this.vehicles.size + this.track.length > 0) this.frameAll();
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    pen.font = `11px ${style.fontFamily}`;
    if (this.template) this.drawTiles(pen);
    this.drawGraticule(pen, colour);
    this.drawTrack(pen, colour);
    this.drawVehicles(pen, colour);
  }

  /** The west, north, east and south edges of the visible area. */
  edges() {
    const [dx, dy] = [this.canvas.clientWidth / 2 / this.size, this.canvas.clientHeight / 2 / this.size];
    return [this.x - dx, this.y - dy, this.x + dx, this.y + dy].map((n) => clamp(n, 0, 1));
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawTiles(pen) {
    const z = Math.round(this.zoom);
    const n = 2 ** z;
    const [west, north, east, south] = this.edges().map((edge) => edge * n);
    if (this.tiles.size > MAX_TILES) this.tiles.clear();
    for (let x = Math.floor(west); x < east; x++) {
      for (let y = Math.floor(north); y < south; y++) {
        const src = this.template.replace("{z}", String(z)).replace("{x}", String(x)).replace("{y}", String(y));
        const tile = this.tiles.get(src) ?? h("img", { src, load: () => this.refresh() });
        this.tiles.set(src, tile);
        if (tile.naturalWidth > 0) pen.drawImage(tile, ...this.pixel(x / n, y / n), this.size / n + 0.5, this.size / n + 0.5);
      }
    }
  }

  /** @type {(pen: CanvasRenderingContext2D, colour: (name: string) => string) => void} */
  drawGraticule(pen, colour) {
    const [west, north, east, south] = this.edges();
    const [[left, top], [right, bottom]] = [this.pixel(west, north), this.pixel(east, south)];
    const step = STEPS.find((s) => (s / 360) * this.size > 70) ?? 90;
    [pen.strokeStyle, pen.fillStyle] = [colour("graticule"), colour("faint")];
    pen.beginPath();
    for (let i = Math.ceil(((west - 0.5) * 360) / step); xOf(i * step) <= east; i++) {
      const x = Math.round(this.pixel(xOf(i * step), 0)[0]) + 0.5;
      pen.moveTo(x, top);
      pen.lineTo(x, bottom);
      if (x > 50 && x < right - 55) pen.fillText(degrees(i * step, "EW"), x + 5, top + 15);
    }
    for (let i = Math.ceil(latOf(south) / step); i * step <= latOf(north); i++) {
      const y = Math.round(this.pixel(0, yOf(i * step))[1]) + 0.5;
      pen.moveTo(left, y);
      pen.lineTo(right, y);
      pen.fillText(degrees(i * step, "NS"), left + 8, y - 5);
    }
    pen.stroke();
  }

  /** @type {(pen: CanvasRenderingContext2D, colour: (name: string) => string) => void} */
  drawTrack(pen, colour) {
    const points = this.track.map(({ lat, lon }) => this.pixel(xOf(lon), yOf(lat)));
    if (points.length === 0) return;
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth, pen.lineJoin] = [colour("accent"), colour("surface"), 2.5, "round"];
    pen.beginPath();
    for (const point of points) pen.lineTo(...point);
    pen.stroke();
    const start = circle(...points[0], 4);
    pen.fill(start);
    pen.stroke(start);
  }

  /** @type {(pen: CanvasRenderingContext2D, colour: (name: string) => string) => void} */
  drawVehicles(pen, colour) {
    const { size } = this;
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [accent, faint, bad, text, surface] = ["accent", "faint", "bad", "text", "surface"].map(colour);
    const shown = [...this.vehicles.values()]
      .map((v) => ({ v, x: (xOf(v.lon) - this.x) * size + width / 2, y: (yOf(v.lat) - this.y) * size + height / 2 }))
      .filter(({ x, y }) => x > -20 && y > -20 && x < width + 20 && y < height + 20);
    [pen.strokeStyle, pen.lineWidth, pen.lineJoin] = [surface, 3, "round"];
    for (const { v, x, y } of shown) {
      pen.fillStyle = v.alarm || v.alarms ? bad : v.valid ? accent : faint;
      if (shown.length > 1000) { // so many arrows would overlap, and be slow to draw
        pen.fillRect(x - 1, y - 1, 2.5, 2.5);
        continue;
      }
      pen.save();
      pen.translate(x, y);
      pen.rotate((v.course * Math.PI) / 180);
      const shape = new Path2D(v.speed < 1 ? "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0" : "M0-9L7 8L0 4L-7 8z");
      pen.stroke(shape);
      pen.fill(shape);
      pen.restore();
    }
    const labelled = shown.length <= MAX_LABELS ? shown.filter(({ v }) => v.terminal !== this.chosen) : [];
    const taken = labelled.map(({ x, y }) => ({ x: x - 9, y, length: 18 }));
    const chosen = shown.filter(({ v }) => v.terminal === this.chosen);
    pen.fillStyle = text;
    for (const { v, x, y } of [...chosen, ...labelled]) {
      // Put the label to the right of the vehicle, or else to the left. If both places are taken, leave it out.
      const label = inert(v.terminal);
      const length = pen.measureText(label).width;
      const free = (/** @type {number} */ from) =>
        from > 0 && from + length < width &&
        !taken.some((box) => Math.abs(box.y - y) < 14 && box.x < from + length && from < box.x + box.length);
      const start = [x + 18, x - 18 - length].find(free);
      if (start === undefined) continue;
      taken.push({ x: start, y, length });
      pen.strokeText(label, start, y + 4);
      pen.fillText(label, start, y + 4);
    }
    [pen.strokeStyle, pen.lineWidth] = [accent, 2];
    for (const { x, y } of chosen) pen.stroke(circle(x, y, 14));
    [pen.strokeStyle, pen.lineWidth] = [bad, 3];
    for (const { x, y } of shown.filter(({ v }) => this.urgent.has(v.terminal))) pen.stroke(circle(x, y, 14));
  }
}

/**
 * Returns a chart with its buttons and the credit for its tiles.
 * @param {Chart} chart
 * @param {string} fitLabel the label of the button that brings everything into view
 * @param {AbortSignal} signal
 */
export function chartView(chart, fitLabel, signal) {
  const credit = h("small", { class: "credit" });
  const zoom = h("div", { class: "zoom" },
    iconButton("plus", "Zoom in", () => chart.magnify(1)),
    iconButton("minus", "Zoom out", () => chart.magnify(-1)),
    iconButton("fit", fitLabel, () => chart.fit()));
  addEventListener("theme", () => chart.refresh(), { signal });

  /** @param {import("./types").Tiles} answer */
  function setTiles(answer) {
    chart.template = answer.tiles ?? "";
    update(credit, answer.tiles_credit);
  }
  return { element: h("div", { class: "chart" }, chart.canvas, zoom, credit), setTiles };
}
