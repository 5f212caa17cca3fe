// A run's scores as tables.

import { make } from "../shared/dom.js";
import { figure, table } from "../shared/tables.js";

/** @import {MedianEstimate, Scores} from "./scores.js" */

const COSTS = {
  single_us: "One dispatch and its read-back",
  submits_us: "In a chain, with a submit each",
  submits_host_us: "… of which the host records and submits",
  one_pass_us: "In a chain, in one pass",
  one_pass_host_us: "… of which the host records and submits",
  one_pass_gpu_us: "… while the GPU, by its own clock, takes",
};
const NOTES = /** @type {Record<string, string>} */ ({
  rastrigin: "the control: it has one step",
  transformer: "one dispatch, against layered",
});

/** @param {MedianEstimate | null} it */
function cell(it, unit = "", scale = 1) {
  if (!it) return make("td", {}, "not offered");
  const [median, low, high] = [it.median, it.low, it.high].map((x) => figure(x * scale));
  return make("td", {}, median + unit, " ", make("small", {}, `${low}–${high}`));
}

/** @param {Scores} scores */
export function scorecard({ workloads, overhead }) {
  const rows = Object.entries(workloads).map(([name, it]) => [
    make("td", {}, name, " ", make("small", {}, NOTES[name] ?? "")),
    cell(it.speedup, "×"),
    cell(it.fused_ms),
    cell(it.unfused_ms),
    cell(it.overhead_share, "%", 100),
  ]);
  const heads = ["Workload", "Speed-up", "Fused, ms", "A dispatch a step, ms", "Overhead’s share"];
  const costs = Object.entries(COSTS).map(([key, label]) => {
    return [make("td", {}, label), cell(overhead[key])];
  });
  const [over, overPass] = [overhead.overstatement, overhead.overstatement_one_pass].map((it) => {
    return figure(it?.median ?? NaN);
  });
  const summary =
    `To time one dispatch by itself overstates its cost ${over}× with a submit each, and ` +
    `${overPass}× in one pass. Figures are medians, with 95% confidence intervals.`;
  return [
    table("Fusion", heads, rows),
    table("What a dispatch costs", ["Way of sending", "Microseconds"], costs),
    make("p", { className: "quiet" }, summary),
  ];
}
