// A search on a runner: its stopping rules and its result, as in evolve/driver.py.

import { fromWords, toWords, wordsOf } from "../runner/numbers.js";
import { Fault } from "../runner/runner.js";

/**
 * @import {Runner, RunOptions} from "../runner/runner.js"
 * @import {Real, Reals} from "../room/wire.js"
 * @typedef {object} Rules
 * @property {string} format
 * @property {number} version
 * @property {string} method
 * @property {Real} dtype
 * @property {number} sign A score times this is a cost.
 * @property {number} islands
 * @property {number} slots For migrants, on each island. A peer's has the last, on the first island.
 * @property {string[]} selectionStages The stages that choose the winner, if there is noise.
 * @property {number} selectionEvaluations The evaluations that they make.
 * @property {number | null} seconds
 * @property {string | null} target
 * @property {number | null} targetCost
 * @property {number | null} patience
 * @property {string | 0} tol
 * @typedef {{names: string[], bounds: [number | null, number | null][]}} Space An open side is null.
 * @typedef {{point: Reals, cost: number}} ScoredPoint
 * @typedef {{point: Reals, scored: (score: number) => void}} Migrant
 * @typedef {{hasMigrant: boolean, takeMigrant(): Migrant | undefined, publish(search: Search): void}} RoomSession
 */

const STATISTICS = { cost: 0, stalled: 3 };
const SNAPSHOT = ["incumbent", "stats", "history", "failures"];

export class Search {
  /** The generations that have ended. */
  generation = 0;
  /** The time that it has run, less any pauses. */
  seconds = 0;
  /** Why it ended. Empty until then. */
  message = "";
  /** @type {ScoredPoint} */
  best = { point: new Float64Array(), cost: Infinity };
  /** @type {number[]} The best score of each island. */
  islandScores = [];
  #received = 0;
  #scores = new Float64Array(256);
  #stalled = 0;
  #nonfinite = 0;
  #selections = 0;
  #clock = 0;
  #runner;
  #rules;
  #rows;
  #population;
  #session;

  /**
   * @param {Runner} runner @param {Rules} rules @param {number} generations
   * @param {number} rows The candidates that a generation scores.
   * @param {number} population @param {RoomSession} session
   */
  constructor(runner, rules, generations, rows, population, session) {
    this.#runner = runner;
    this.#rules = rules;
    this.#rows = rows;
    this.#population = population;
    this.#session = session;
    this.generations = generations;
  }

  get history() {
    return this.#scores.subarray(0, this.generation);
  }

  get evaluations() {
    return this.generation * this.#rows + this.#selections * this.#rules.selectionEvaluations;
  }

  get score() {
    return this.#rules.sign * this.best.cost;
  }

  /** Runs to the end. @param {() => Promise<void>} meanwhile It may pause the search, or throw. */
  async run(meanwhile) {
    const [runner, { targetCost, target }] = [this.#runner, this.#rules];
    const between = async () => {
      this.seconds += (performance.now() - this.#clock) / 1000;
      await meanwhile();
      this.#clock = performance.now();
    };
    this.#clock = performance.now();
    /** @type {RunOptions} */
    const options = {
      fetch: this.#rules.islands > 1 ? [...SNAPSHOT, "island_history"] : SNAPSHOT,
      onSubmit: async (fetched) => {
        if (!runner.midway) this.#observe(fetched);
        await between();
        return runner.midway || !(this.#stopReason() || this.#session.hasMigrant);
      },
    };
    /** @type {Migrant | undefined} */
    let migrant;
    for (;;) {
      runner.reset(this.generation);
      // A migrant's generation is a submit of its own, so a full one goes between any two.
      migrant = this.generation && !migrant ? this.#session.takeMigrant() : undefined;
      if (migrant) await this.#immigrate(migrant, options);
      else await runner.run("evolve", this.generations - this.generation, options);
      // With noise, an incumbent that reaches the target may have been lucky.
      const atTarget = targetCost !== null && this.best.cost <= targetCost;
      const reason = this.#stopReason();
      if (!atTarget && !reason) continue;
      const selected = await this.#finalSelection(between);
      const reached = atTarget && selected.cost <= targetCost;
      if (!reached && !reason) continue;
      this.best = selected;
      this.message = reached ? `Reached the target of ${target}.` : reason;
      return;
    }
  }

  /** @param {Migrant} migrant @param {RunOptions} options */
  async #immigrate({ point, scored }, options) {
    const [runner, { slots, sign, dtype }] = [this.#runner, this.#rules];
    const [slot, row] = [slots - 1, this.#population - slots];
    const words = wordsOf(dtype);
    runner.write("migrants", toWords(point, dtype), slot * point.length * words);
    runner.write("occupied", Uint32Array.of(1), slot);
    this.#received++;
    try {
      await runner.run("immigrate", 1, options);
      scored(sign * this.#reals(await runner.read("costs", row * words, words))[0]);
    } catch (error) {
      // A peer must not be able to end the run.
      if (!(error instanceof Fault) || error.thread !== row) throw error;
      runner.reset(this.generation);
      runner.write("migrants", toWords(this.best.point, dtype), slot * point.length * words);
      await runner.run("reinsert", 1, options);
      scored(NaN);
    }
    runner.write("occupied", Uint32Array.of(0), slot);
  }

  /** @param {ArrayBuffer} words */
  #reals(words) {
    return fromWords(words, this.#rules.dtype);
  }

  /** @param {ArrayBuffer[]} fetched */
  #observe(fetched) {
    const [incumbent, statistics, ring] = fetched.map((words) => this.#reals(words));
    const done = this.#runner.progress;
    if (done > this.#scores.length) {
      const earlier = this.#scores;
      this.#scores = new Float64Array(2 * done);
      this.#scores.set(earlier);
    }
    for (let i = this.generation; i < done; i++) {
      this.#scores[i] = this.#rules.sign * ring[i % ring.length];
    }
    this.generation = done;
    this.best = { point: incumbent, cost: statistics[STATISTICS.cost] };
    this.#stalled = statistics[STATISTICS.stalled];
    this.#nonfinite = new Uint32Array(fetched[3]).reduce((sum, count) => sum + count);
    const latest = fetched[4] ? this.#reals(fetched[4]) : [this.best.cost];
    this.islandScores = Array.from(latest, (cost) => this.#rules.sign * cost);
    this.#session.publish(this);
  }

  #stopReason() {
    const { patience, tol, seconds } = this.#rules;
    if (patience && this.#stalled >= patience) {
      const count = this.#stalled.toLocaleString("en");
      return `Stagnated: no gain${tol ? ` above ${tol}` : ""} in ${count} generations.`;
    }
    if (this.generation === this.generations) return "Ran the number of generations asked for.";
    return seconds !== null && this.seconds >= seconds
      ? `Reached the time limit of ${seconds} s.`
      : "";
  }

  /** @param {() => Promise<void>} onSubmit @returns {Promise<ScoredPoint>} */
  async #finalSelection(onSubmit) {
    let selected = this.best;
    this.#runner.reset(this.generation);
    for (const stage of this.#rules.selectionStages) {
      const [winner, cost] = await this.#runner.run(stage, 1, {
        fetch: ["winner", "cost"],
        onSubmit,
      });
      selected = { point: this.#reals(winner), cost: this.#reals(cost)[0] };
    }
    if (this.#rules.selectionStages.length) this.#selections++;
    return selected;
  }

  /** Its success, and what there is to say of it. */
  get outcome() {
    const { selectionStages, target, targetCost } = this.#rules;
    const finite = Number.isFinite(this.best.cost);
    const missed = targetCost !== null && !(this.best.cost <= targetCost);
    if (!this.generation) return { success: false, message: "Paused in the first generation." };
    const luck = selectionStages.length ? " Its score is from one random stream." : "";
    let message = this.message || `Paused: this is the best so far.${luck}`;
    if (!finite && this.history.some(Number.isFinite)) {
      message += " The best candidates' scores were NaN or infinite on fresh random streams.";
    } else if (!finite) message += " Every score was NaN or infinite.";
    else if (missed) message += ` The target of ${target} was not reached.`;
    return { success: finite && !missed, message };
  }

  /**
   * The JSON that Python's `Result.load` reads.
   * @param {Space} space @param {bigint} seed @param {object} more Further keys.
   */
  result({ names, bounds }, seed, more) {
    const { format, version, method, sign, dtype } = this.#rules;
    const values = Array.from(this.best.point, (value, i) => {
      return Math.min(Math.max(value, bounds[i][0] ?? -Infinity), bounds[i][1] ?? Infinity);
    });
    // By hand, as an object would reorder names that look like numbers, and round the seed.
    const named = names.length
      ? values.map((value, i) => `${JSON.stringify(names[i])}:${value}`)
      : [];
    const x = named.length ? `{${named}}` : JSON.stringify(values);
    const rest = {
      fun: this.score,
      nit: this.generation,
      nfev: this.evaluations,
      ...this.outcome,
      nonfinite: this.#nonfinite,
      method,
      maximized: sign < 0,
      migrants_received: this.#received,
      dtype,
      ...more,
      history: Array.from(this.history),
    };
    const start = `{"format":"${format}","version":${version},"x":${x},"seed":${seed},`;
    return `${start}${JSON.stringify(rest).slice(1)}\n`;
  }
}
