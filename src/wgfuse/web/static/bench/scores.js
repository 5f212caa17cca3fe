// From raw timings to scores, as in bench/scores.py. The user sees them before anything is sent.

/**
 * @import {Suite, Timings} from "./measure.js"
 * @import {Series} from "./rounds.js"
 * @typedef {{median: number, low: number, high: number}} MedianEstimate
 * @typedef {object} Scores
 * @property {MedianEstimate} score
 * @property {MedianEstimate} speedup
 * @property {Record<string, Record<string, MedianEstimate>>} workloads
 * @property {Record<string, MedianEstimate | null>} overhead
 */

const CONFIDENCE = 0.95;

/** With an interval from order statistics. @param {number[]} values @returns {MedianEstimate} */
function estimate(values) {
  const ordered = [...values].sort((a, b) => a - b);
  const last = ordered.length - 1;
  let outside = 0;
  for (let [ways, tail] = [1, 1]; ; outside++) {
    tail += ways *= (ordered.length - outside) / (outside + 1);
    if (tail > 2 ** last * (1 - CONFIDENCE)) break;
  }
  const median = (ordered[Math.floor(last / 2)] + ordered[Math.ceil(last / 2)]) / 2;
  return { median, low: ordered[outside], high: ordered[last - outside] };
}

/** @param {Series} series @param {number} unit */
function each(series, unit, seconds = series.seconds) {
  return seconds.map((one) => one / series.repeats / unit);
}

/** @param {number[]} above @param {number[]} below */
function ratios(above, below) {
  return above.map((one, i) => one / below[i]);
}

/** Round by round. @param {number[][]} lists */
function geometricMeans(lists) {
  return lists[0].map((_, i) => lists.reduce((mean, it) => mean * it[i] ** (1 / lists.length), 1));
}

/** @param {Timings} timings @param {Suite} suite @returns {Scores} */
export function scoresOf(timings, { steps, sequential, chain }) {
  const { single, submits, one_pass } = timings.overhead;
  const unit = 1e-6 * chain;
  const us = {
    single: each(single, 1e-6),
    submits: each(submits, unit),
    submits_host: each(submits, unit, submits.host_seconds),
    one_pass: each(one_pass, unit),
    one_pass_host: each(one_pass, unit, one_pass.host_seconds),
    one_pass_gpu: (one_pass.gpu_seconds ?? []).map((seconds) => seconds / unit),
  };
  /** @type {Scores["workloads"]} */
  const workloads = {};
  const [rates, gains] = /** @type {number[][][]} */ ([[], []]);
  for (const [name, variants] of Object.entries(timings.workloads)) {
    const [fused, unfused] = [each(variants.fused, 1e-3), each(variants.unfused, 1e-3)];
    const idle = us.one_pass.map((one) => ((variants.unfused.dispatches ?? 0) * one) / 1000);
    workloads[name] = {
      fused_ms: estimate(fused),
      unfused_ms: estimate(unfused),
      speedup: estimate(ratios(unfused, fused)),
      overhead_share: estimate(ratios(idle, unfused).map((share) => Math.min(share, 1))),
    };
    if (!sequential.includes(name)) continue;
    rates.push(fused.map((ms) => steps[name] / ms / 1000));
    gains.push(ratios(unfused, fused));
  }
  const costs = Object.entries(us).map(([k, all]) => [
    `${k}_us`,
    all.length ? estimate(all) : null,
  ]);
  return {
    score: estimate(geometricMeans(rates)),
    speedup: estimate(geometricMeans(gains)),
    workloads,
    overhead: {
      ...Object.fromEntries(costs),
      overstatement: estimate(ratios(us.single, us.submits)),
      overstatement_one_pass: estimate(ratios(us.single, us.one_pass)),
    },
  };
}
