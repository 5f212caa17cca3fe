// Tunes how much work goes into one submit. No result depends on it.

/**
 * @typedef {object} Habits What the probes found of a device.
 * @property {number} fuel The most that a thread may be given.
 * @property {number} submitMs The time to aim for.
 * @property {boolean} strict Whether its driver has fast math, so that floats need fences.
 */

// Firefox polls for finished work every 100 ms, so a lower aim would shrink submits to nothing.
export const SUBMIT_MS = { least: 50, most: 250, waits: 2.5 };
const MAX_GROWTH = 8;
// A submit may be slow for its idle dispatches alone, and less fuel would then only multiply them.
const MAX_SHRINKING = 16;
// For one thread, but `dispatch` is for all of them. It is low, as a page's GPU may be software.
export const FUEL = { least: 2 ** 8, first: 2 ** 19, most: 2 ** 30, dispatch: 2 ** 26 };

/** Tunes a stage's fuel, and its runs in one submit, as runtime/pace.py does. */
export class Pace {
  runs = 1;
  pausing = false;
  #midway = false;
  #habits;
  #opening;
  #mostOpening;
  #least = FUEL.least;

  /** @param {Habits} habits @param {number} threads */
  constructor(habits, threads) {
    this.#habits = habits;
    this.fuel = this.#opening = this.#bounded(Math.min(FUEL.dispatch / threads, FUEL.first));
    this.#least = Math.max(Math.floor(this.fuel / MAX_SHRINKING), FUEL.least);
    this.#mostOpening = this.#bounded((FUEL.dispatch / threads) * MAX_GROWTH);
  }

  /** @param {number} fuel */
  #bounded(fuel) {
    return Math.min(Math.max(Math.floor(fuel), this.#least), this.#habits.fuel);
  }

  /** @param {number} runs @param {number} ms @param {boolean} paused @param {boolean} midway */
  update(runs, ms, paused, midway) {
    const wanted = runs * Math.min(this.#habits.submitMs / ms, MAX_GROWTH);
    const fuel = paused ? this.#bounded(this.fuel * Math.min(wanted, MAX_GROWTH)) : this.fuel;
    this.runs = Math.max(Math.floor((wanted * this.fuel) / fuel), 1);
    if (!this.#midway) this.#opening = Math.min(fuel, this.#mostOpening);
    this.fuel = midway ? fuel : this.#opening;
    this.pausing = paused;
    this.#midway = midway;
  }
}
