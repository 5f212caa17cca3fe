// Plays moving shapes in an SVG element. A shape is a line through some points, in each frame.

import { COLOURS, shape } from "./chart.js";

/** @typedef {{name: string, shape: number[], values: ArrayLike<number>}} Part Frames, points, 2. */

const REST_SECONDS = 1; // On the last frame, before it starts again.
const MARGIN = 20;
const MAX_JOINTS = 8;

/** The finite points of a frame, or of the last that there is. @param {Part} part @param {number} frame */
function pointsOf({ shape: [frames, count], values }, frame) {
  const start = 2 * count * Math.min(frame, frames - 1);
  const points = Array.from({ length: count }, (_, i) => [
    values[start + 2 * i],
    values[start + 2 * i + 1],
  ]);
  return points.filter((point) => point.every(Number.isFinite));
}

export class Scene {
  /** @type {Part[]} */
  #parts = [];
  #box = [0, 0, 1, 1];
  #frames = 0;
  #position = 0;
  #playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  #drawn = "";
  #svg;
  #button;
  #slider;

  /** @param {Element} svg @param {HTMLElement} button @param {HTMLInputElement} slider @param {number} rate */
  constructor(svg, button, slider, rate) {
    this.#svg = svg;
    this.#button = button;
    this.#slider = slider;
    button.onclick = () => this.#play(!this.#playing);
    slider.oninput = () => {
      this.#position = slider.valueAsNumber;
      this.#play(false);
    };
    this.#play(this.#playing);
    let before = 0;
    const advance = (/** @type {number} */ now) => {
      if (this.#playing) this.#position += (Math.min(now - before, 100) / 1000) * rate;
      if (this.#position >= this.#frames + REST_SECONDS * rate) this.#position = 0;
      before = now;
      this.#draw();
      requestAnimationFrame(advance);
    };
    requestAnimationFrame(advance);
  }

  /** @param {boolean} playing */
  #play(playing) {
    this.#playing = playing;
    this.#button.textContent = playing ? "Hold" : "Play";
  }

  /** It goes on from the same frame, so that a better candidate does not restart the animation. @param {Part[]} parts */
  set(parts) {
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    this.#frames = 0;
    for (const {
      shape: [, count],
      values,
    } of parts) {
      for (let i = 0; i < values.length; i += 2) {
        const [x, y] = [values[i], values[i + 1]];
        if (!Number.isFinite(x + y)) continue;
        [box[0], box[1]] = [Math.min(box[0], x), Math.min(box[1], y)];
        [box[2], box[3]] = [Math.max(box[2], x), Math.max(box[3], y)];
        this.#frames = Math.max(this.#frames, Math.floor(i / 2 / count) + 1);
      }
    }
    [this.#parts, this.#box, this.#drawn] = [parts, box, ""];
    this.#slider.max = `${Math.max(this.#frames - 1, 0)}`;
    this.#draw();
  }

  #draw() {
    const frame = Math.max(Math.min(Math.floor(this.#position), this.#frames - 1), 0);
    const { width, height } = this.#svg.getBoundingClientRect();
    if (this.#drawn === (this.#drawn = `${frame} ${width}`)) return;
    this.#slider.valueAsNumber = frame;
    const [left, bottom, right, top] = this.#box;
    const fit = Math.min(
      (width - 2 * MARGIN) / (right - left),
      (height - 2 * MARGIN) / (top - bottom),
    );
    const scale = Number.isFinite(fit) ? fit : 1;
    let moving = 0;
    const groups = this.#parts.map((part) => {
      const points = pointsOf(part, frame).map(([x, y]) => [
        width / 2 + scale * (x - (left + right) / 2),
        height / 2 - scale * (y - (bottom + top) / 2),
      ]);
      const still = part.shape[0] === 1 && this.#frames > 1;
      const closed = points.length > 3 && `${points[0]}` === `${points.at(-1)}`;
      const few = !still && !closed && points.length <= MAX_JOINTS;
      const kind = `${still ? "still" : `colour-${moving++ % COLOURS}`}${few ? " limb" : ""}`;
      const group = shape("g", { class: kind });
      const joints = few ? points.map(([cx, cy]) => shape("circle", { cx, cy, r: 8 })) : [];
      const line = shape(closed ? "polygon" : "polyline", { points: points.join(" ") });
      group.append(shape("title", {}, part.name), line, ...joints);
      return group;
    });
    this.#svg.replaceChildren(...groups);
  }
}
