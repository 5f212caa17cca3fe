// Draws curves, with axes, in an SVG element.

import { short, whole } from "../shared/dom.js";

/**
 * @typedef {object} Axes
 * @property {number} first The step of each curve's first value.
 * @property {number} last The step at the right edge.
 * @property {boolean} [log] Whether values that span many powers of ten may have a log scale.
 * @property {number} [every] The steps from each value to the next.
 * @property {number[]} [colours] Of each curve, if not in turn.
 */

const MARGIN = { top: 8, right: 16, bottom: 24 };
const DIGIT_WIDTH = 7.5;
const MAX_SAMPLES = 32; // For each pixel.
// A linear axis keeps within these, so that its span is finite and its ticks can be told apart.
const AXIS = { end: 1e307, leastSpan: 1e-300, leastShare: 1e-13 };
export const COLOURS = 6; // In the stylesheet.

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, `${value}`);
  made.textContent = text;
  return made;
}

/** Up to about `count` round numbers. @param {number} low @param {number} high @param {number} count */
function ticks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/**
 * The lowest and the highest point of each run of `stride` values, so that no spike is lost.
 * @param {ArrayLike<number>} values @param {number} stride
 */
function thinned(values, stride) {
  const points = [];
  for (let start = 0; start < values.length; start += stride) {
    let [low, high] = [start, start];
    const end = Math.min(start + stride, values.length);
    for (let i = start; i < end; i += Math.ceil(stride / MAX_SAMPLES)) {
      if (values[i] < values[low] || !Number.isFinite(values[low])) low = i;
      if (values[i] > values[high] || !Number.isFinite(values[high])) high = i;
    }
    for (const i of new Set(low < high ? [low, high] : [high, low])) points.push([i, values[i]]);
  }
  return points;
}

/** @param {Element} svg @param {ArrayLike<number>[]} curves @param {Axes} axes */
export function drawCurves(svg, curves, { first, last, log = false, every = 1, colours = [] }) {
  const { width, height } = svg.getBoundingClientRect();
  const stride = Math.ceil((last - first + 1) / every / Math.max(width, 1));
  const lines = curves.map((values) => thinned(values, stride));
  let [low, high, leastPositive] = [Infinity, -Infinity, Infinity];
  for (const [, y] of lines.flat().filter(([, y]) => Number.isFinite(y))) {
    [low, high] = [Math.min(low, y), Math.max(high, y)];
    if (y > 0) leastPositive = Math.min(leastPositive, y);
  }
  if (low > high) return svg.replaceChildren();

  // A log scale has no place for zero, so that is drawn at the bottom edge.
  const logged = log && low >= 0 && high > 100 * leastPositive;
  const scaled = (/** @type {number} */ y) =>
    logged
      ? Math.max(Math.log10(y), Math.log10(leastPositive) - Math.log10(2))
      : Math.min(Math.max(y, -AXIS.end), AXIS.end);
  const [span, size] = [scaled(high) - scaled(low), Math.abs(scaled(high))];
  const spare = Math.max(span * 0.04 || size * 0.1 || 1, size * AXIS.leastShare, AXIS.leastSpan);
  const [bottom, top] = [scaled(low) - spare, scaled(high) + spare];
  const levels = ticks(bottom, top, 5, +logged);
  const labels = levels.map((level) => short(logged ? 10 ** level : level, logged ? 1 : 15));
  const left = 10 + DIGIT_WIDTH * Math.max(...labels.map((label) => label.length), 1);
  const [right, floor] = [width - MARGIN.right, height - MARGIN.bottom];
  const across = (/** @type {number} */ step) =>
    left + (step / Math.max(last - first, 1)) * (right - left);
  const up = (/** @type {number} */ y) =>
    floor - ((y - bottom) / (top - bottom)) * (floor - MARGIN.top);

  const rules = levels.flatMap((level, i) => [
    shape("path", { class: "rule", d: `M${left} ${up(level)}H${right}` }),
    shape("text", { class: "level", x: left - 8, y: up(level) }, labels[i]),
  ]);
  const steps = ticks(first, last, Math.max(width / 110, 2), 1).map((step) => {
    return shape("text", { class: "step", x: across(step - first), y: height - 4 }, whole(step));
  });
  const paths = lines.map((points, i) => {
    const moves = points.map(([x, y], at) => {
      if (!Number.isFinite(y)) return "";
      const place = `${across(x * every).toFixed(1)} ${up(scaled(y)).toFixed(1)}`;
      return Number.isFinite(points[at - 1]?.[1]) ? `L${place}` : `M${place}h0`;
    });
    return shape("path", { class: `curve colour-${colours[i] ?? i % COLOURS}`, d: moves.join("") });
  });
  svg.replaceChildren(...rules, ...steps, ...paths.reverse());
}
