// Runs the benchmark's suite, as bench/measure.py does: first every check, and then the timings.

import { DispatchOverhead } from "./overhead.js";
import { Rounds, now, timerSeconds } from "./rounds.js";
import { DeviceError, Runner } from "../runner/runner.js";

/**
 * @import {Rules, Series} from "./rounds.js"
 * @import {Kernel, Program} from "../runner/runner.js"
 * @typedef {object} CaseVariant As in bench/case.py.
 * @property {Program} program
 * @property {number} ticks
 * @property {[string, number, number]} output
 * @property {Record<string, number[]>} rewind
 * @typedef {{fused: CaseVariant, unfused: CaseVariant, expected: number[], integers: boolean, tolerance: number}} BenchmarkCase
 * @typedef {object} Suite
 * @property {{protocol: number, size: string}} head What a report starts with.
 * @property {Record<string, BenchmarkCase>} cases
 * @property {Kernel} link
 * @property {Record<string, number>} steps Of all a workload's rows.
 * @property {string[]} sequential
 * @property {number} chain
 * @property {number} pass The most dispatches in one.
 * @property {Rules} rules
 * @typedef {object} Timings
 * @property {number} timer_seconds
 * @property {number} discarded_rounds
 * @property {Record<string, Record<string, Series>>} workloads
 * @property {Record<string, Series>} overhead
 */

const UNWRITTEN = 0xffffffff;

/**
 * @param {GPUDevice} device @param {Suite} suite @param {AbortSignal} signal
 * @param {(text: string, share: number) => void} progress
 * @returns {Promise<Timings>}
 */
export async function measure(device, suite, signal, progress) {
  const cases = Object.entries(suite.cases);
  /** @type {LoadedVariant[]} */
  const loaded = [];
  let done = 0;
  const say = (/** @type {string} */ text) => {
    signal.throwIfAborted();
    progress(text, done++ / (2 * cases.length + 1));
  };
  try {
    for (const [name, each] of cases) {
      say(`Checking ${name}`);
      for (const variant of /** @type {const} */ (["fused", "unfused"])) {
        const runner = await Runner.load(device, each[variant].program);
        loaded.push(
          new LoadedVariant(runner, `${variant} ${name}`, each, each[variant], suite.pass),
        );
      }
      for (const variant of loaded.slice(-2)) await variant.start();
    }
    const overhead = await DispatchOverhead.load(device, suite.link, suite.chain);
    const timer = timerSeconds();
    const rounds = new Rounds(suite.rules, timer, await overhead.waitSeconds(), signal);
    await rounds.warmUp(loaded[0].trial);
    /** @type {Timings["workloads"]} */
    const workloads = {};
    for (const [i, [name]] of cases.entries()) {
      say(`Timing ${name}`);
      workloads[name] = await timed({ fused: loaded[2 * i], unfused: loaded[2 * i + 1] }, rounds);
    }
    say("Timing dispatches");
    const chains = await rounds.time(overhead.trials);
    return {
      timer_seconds: timer,
      discarded_rounds: rounds.discarded,
      workloads,
      overhead: chains,
    };
  } finally {
    for (const each of loaded) each.runner.destroy();
  }
}

/** What the timed rounds gave is checked too. @param {Record<string, LoadedVariant>} variants @param {Rounds} rounds */
async function timed(variants, rounds) {
  for (const each of Object.values(variants)) each.erase();
  const found = await rounds.time({ fused: variants.fused.trial, unfused: variants.unfused.trial });
  for (const [variant, each] of Object.entries(variants)) {
    await each.check();
    found[variant].dispatches = each.dispatches;
  }
  return found;
}

/** One variant of a case on the device. */
class LoadedVariant {
  #title;
  #case;
  #variant;
  #passRuns;
  #runs;
  #rewind;

  /** @param {Runner} runner @param {string} title @param {BenchmarkCase} whole @param {CaseVariant} variant @param {number} pass */
  constructor(runner, title, whole, variant, pass) {
    this.runner = runner;
    this.#title = title;
    this.#case = whole;
    this.#variant = variant;
    this.#passRuns = Math.max(Math.floor(pass / variant.program.stages.work.length), 1);
    this.#runs = variant.ticks;
    this.#rewind = Object.entries(variant.rewind).map(([name, words]) => {
      return { name, words: Uint32Array.from(words) };
    });
  }

  get dispatches() {
    return this.#runs * this.#variant.program.stages.work.length;
  }

  /** Runs it once, and checks that. A tick takes several runs where the driver limits loops. */
  async start() {
    if (this.#variant.program.stages.prepare) await this.runner.run("prepare");
    this.runner.reset();
    this.erase();
    this.#send(1);
    await this.runner.wait();
    for (; this.runner.progress < this.#variant.ticks; this.#runs++) {
      this.runner.send("work", 1);
      await this.runner.wait();
    }
    await this.check();
  }

  /** @param {number} repeats */
  trial = async (repeats) => {
    const [goal, started] = [this.runner.progress + repeats * this.#variant.ticks, now()];
    this.#send(repeats);
    await this.runner.wait();
    const seconds = now() - started;
    if (this.runner.progress !== goal) throw this.#noScore("did not do all of its work");
    return { seconds };
  };

  /** @param {number} evaluations */
  #send(evaluations) {
    const times = this.#rewind.length ? evaluations : 1;
    const runs = (this.#runs * evaluations) / times;
    for (let i = 0; i < times; i++) {
      for (const { name, words } of this.#rewind) this.runner.write(name, words);
      for (let sent = 0; sent < runs; sent += this.#passRuns) {
        this.runner.send("work", Math.min(this.#passRuns, runs - sent));
      }
    }
  }

  erase() {
    const [buffer, offset, words] = this.#variant.output;
    this.runner.write(buffer, new Uint32Array(words).fill(UNWRITTEN), offset);
  }

  async check() {
    const { expected, integers, tolerance } = this.#case;
    const bytes = await this.runner.read(...this.#variant.output);
    const found = integers ? new Uint32Array(bytes) : new Float32Array(bytes);
    const wanted = (/** @type {number} */ i) => expected[i % expected.length];
    const wrong = [...found.keys()].filter((i) => !(Math.abs(found[i] - wanted(i)) <= tolerance));
    if (!wrong.length) return;
    throw this.#noScore(
      `got ${wrong.length} of ${found.length} outputs wrong: the first is ${found[wrong[0]]}, ` +
        `where CPython gives ${wanted(wrong[0])}`,
    );
  }

  /** @param {string} fault */
  #noScore(fault) {
    return new DeviceError(`On this GPU, ${this.#title} ${fault}. So this run has no score.`);
  }
}
