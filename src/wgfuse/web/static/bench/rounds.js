// Times things in rounds that are long enough for the clock, as bench/rounds.py does.
// A browser may blur its clock, and gives a hidden tab less of the machine.

/**
 * @typedef {object} Rules As in bench/protocol.py.
 * @property {number} rounds
 * @property {number} roundSeconds
 * @property {number} warmSeconds
 * @property {number} ticks
 * @property {number} waits
 * @property {number} longest
 * @property {number} fewest
 * @property {number} seriesSeconds
 * @typedef {{seconds: number} & Record<string, number | null>} Times
 * @typedef {(repeats: number) => Promise<Times>} Trial
 * @typedef {object} Series
 * @property {number} repeats
 * @property {number[]} seconds
 * @property {number} [dispatches]
 * @property {number[]} [host_seconds]
 * @property {number[] | null} [gpu_seconds]
 */

export function now() {
  return performance.now() / 1000;
}

/** The least step that the clock takes. */
export function timerSeconds() {
  let least = Infinity;
  for (let i = 0; i < 3; i++) {
    const before = now();
    let after = before;
    while (after === before) after = now();
    least = Math.min(least, after - before);
  }
  return Number(least.toPrecision(3));
}

export class Rounds {
  /** The rounds that were thrown away, as the tab was hidden for some of their time. */
  discarded = 0;
  #rules;
  #signal;
  #seconds;
  #count;

  /** @param {Rules} rules @param {number} timer @param {number} wait @param {AbortSignal} signal */
  constructor(rules, timer, wait, signal) {
    if (rules.ticks * timer > rules.longest) {
      throw new RangeError(
        `This browser's clock moves in steps of ${Math.round(1000 * timer)} ms, which is too ` +
          "coarse to time anything by. A privacy setting may be the cause.",
      );
    }
    const waits = Math.min(rules.waits * wait, rules.longest);
    this.#seconds = Math.max(rules.roundSeconds, rules.ticks * timer, waits);
    const affordable = Math.floor(rules.seriesSeconds / this.#seconds);
    this.#count = Math.min(Math.max(affordable, rules.fewest), rules.rounds);
    this.#rules = rules;
    this.#signal = signal;
  }

  /** @param {Trial} trial */
  async warmUp(trial) {
    const end = now() + this.#rules.warmSeconds;
    const repeats = await this.#calibrated(trial, 1);
    while (now() < end) await this.#whileVisible(trial, repeats);
  }

  /**
   * The trials take turns, so that a drift in the machine's speed affects all alike.
   * @param {Record<string, Trial>} trials
   * @returns {Promise<Record<string, Series>>}
   */
  async time(trials) {
    const series = [];
    for (const [name, trial] of Object.entries(trials)) {
      const found = /** @type {Times[]} */ ([]);
      series.push({ name, trial, found, repeats: await this.#calibrated(trial, 1) });
    }
    while (series[0].found.length < this.#count) {
      for (const each of series)
        each.found.push(await this.#whileVisible(each.trial, each.repeats));
      // A stall may have made a round seem long enough.
      const short = series.filter(({ found }) => found.some((t) => t.seconds < this.#seconds / 3));
      for (const each of short) each.repeats = await this.#calibrated(each.trial, 2 * each.repeats);
      if (short.length) for (const each of series) each.found = [];
    }
    return Object.fromEntries(
      series.map(({ name, found, repeats }) => {
        const lists = Object.keys(found[0]).map((key) => [key, listed(found.map((t) => t[key]))]);
        return [name, { repeats, ...Object.fromEntries(lists) }];
      }),
    );
  }

  /** @param {Trial} trial @param {number} repeats */
  async #calibrated(trial, repeats) {
    for (;;) {
      const { seconds } = await this.#whileVisible(trial, repeats);
      if (seconds >= this.#seconds) return repeats;
      repeats = Math.ceil((repeats * 1.15 * this.#seconds) / Math.max(seconds, this.#seconds / 30));
    }
  }

  /** A trial during all of which the tab was in view. @param {Trial} trial @param {number} repeats */
  async #whileVisible(trial, repeats) {
    for (;;) {
      while (document.hidden) {
        await new Promise((done) => addEventListener("visibilitychange", done, { once: true }));
      }
      this.#signal.throwIfAborted();
      let changed = false;
      const note = () => (changed = true);
      addEventListener("visibilitychange", note);
      const found = await trial(repeats).finally(() =>
        removeEventListener("visibilitychange", note),
      );
      if (!changed && !document.hidden) return found;
      this.discarded++;
    }
  }
}

/** @param {(number | null)[]} times */
function listed(times) {
  return times.includes(null) ? null : times.map((each) => Number(each?.toPrecision(6)));
}
