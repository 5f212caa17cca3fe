// A chart of each vendor's quartiles, on a log scale, and of where one run stands among them.

import { make } from "../shared/dom.js";
import { counted, figure } from "../shared/tables.js";

/**
 * @typedef {"score" | "speedup" | "dispatch_us"} Measure
 * @typedef {{q1: number, median: number, q3: number}} Quartiles
 * @typedef {object} Counts
 * @property {number} protocol
 * @property {string} size
 * @property {boolean} software
 * @property {boolean} native
 * @property {string} vendor
 * @property {number} runs
 * @property {number} devices
 * @typedef {Counts & Record<Measure, Quartiles>} Group
 */

const MEASURES = {
  score: "Score: millions of steps a second",
  speedup: "Speed-up by fusion",
  dispatch_us: "Microseconds a dispatch, with a submit each",
};

/** @param {Group[]} groups They share a protocol and a size. @param {Measure} measure @param {number} [own] */
export function quartileChart(groups, measure, own) {
  const rows = groups.map((group) => ({
    name: `${group.vendor}, ${group.native ? "native" : "in a browser"}`,
    note: `${counted(group.runs, "run")}, ${counted(group.devices, "device")}`,
    ...group[measure],
  }));
  if (own) rows.push({ name: "This run", note: "", q1: own, median: own, q3: own });
  rows.sort((a, b) => (measure === "dispatch_us" ? a.median - b.median : b.median - a.median));
  const low = Math.floor(Math.log10(Math.min(...rows.map((row) => row.q1)) / 1.1));
  const high = Math.ceil(Math.log10(Math.max(...rows.map((row) => row.q3)) * 1.1));
  /** @param {HTMLElement} mark @param {number} from @param {number} to */
  const placed = (mark, from, to = from) => {
    const [left, right] = [from, to].map((x) => (100 * (Math.log10(x) - low)) / (high - low));
    Object.assign(mark.style, { left: `${left}%`, right: `${100 - right}%` });
    return mark;
  };
  const lines = rows.map(({ name, note, q1, median, q3 }) => {
    const marks = [placed(make("b", {}), q1, q3), placed(make("i", {}), median)];
    const spread = make("small", {}, note && `${figure(q1)}–${figure(q3)}`);
    return make(
      "li",
      { className: note ? "" : "own" },
      make("span", {}, name, make("small", {}, note)),
      make("span", { className: "track" }, ...marks),
      make("span", {}, figure(median), spread),
    );
  });
  const stride = Math.ceil((high - low) / 3);
  const powers = Array.from({ length: (high - low) / stride + 1 }, (_, i) => low + i * stride);
  const labels = powers.map((n) => placed(make("small", {}, figure(10 ** n, 1)), 10 ** n));
  const axis = make("span", { className: "axis" }, ...labels);
  const foot = make("li", { ariaHidden: "true" }, make("small", {}, "Log scale"), axis);
  return make("ul", { className: "quartiles" }, ...lines, foot);
}

/** @param {HTMLElement} select */
export function addMeasureOptions(select) {
  select.append(
    ...Object.entries(MEASURES).map(([value, text]) => make("option", { value }, text)),
  );
}
