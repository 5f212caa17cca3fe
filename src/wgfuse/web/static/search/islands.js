// The table of islands, a tab's own and its peers', and the chart of each one's best.

import { COLOURS, drawCurves } from "./chart.js";
import { element, make, short, whole } from "../shared/dom.js";

/**
 * @typedef {object} Island
 * @property {string} key
 * @property {string} name
 * @property {string} note
 * @property {boolean} [trouble]
 * @property {number} [score] As this tab has worked it out.
 * @property {number} [claim]
 * @property {number} [migrants]
 */

const MAX_SAMPLES = 512; // Past that, every other one is dropped.

export class IslandsView {
  /** @type {Map<string, {colour: number, scores: number[]}>} */
  #curves = new Map();
  #every = 1; // Generations between samples.
  #generation = 0;
  #shown = "";

  /** @param {Island[]} islands @param {number} generation */
  draw(islands, generation) {
    this.#sample(islands, generation);
    const curves = islands.map(({ key }) => this.#curves.get(key) ?? { colour: 0, scores: [] });
    const axes = { first: 1, last: Math.max(generation, 2), log: true, every: this.#every };
    const colours = curves.map(({ colour }) => colour);
    drawCurves(
      element("each"),
      curves.map(({ scores }) => scores),
      { ...axes, colours },
    );
    const rows = islands.map(({ name, note, trouble, score, claim, migrants }, i) => {
      const numbers = [score, claim].map((value) => (value === undefined ? "–" : short(value)));
      const texts = [...numbers, migrants === undefined ? "–" : whole(migrants)];
      return { name, note, trouble, texts, colour: colours[i] };
    });
    if (this.#shown === (this.#shown = JSON.stringify(rows))) return;
    const made = rows.map(({ name, note, trouble, texts, colour }) => {
      const key = make("span", { className: `key colour-${colour}` }, name);
      const first = make("td", {}, key, make("small", { className: trouble ? "bad" : "" }, note));
      return make("tr", {}, first, ...texts.map((text) => make("td", {}, text)));
    });
    element("peers").replaceChildren(...made);
  }

  /** @param {Island[]} islands @param {number} generation */
  #sample(islands, generation) {
    if (generation < this.#generation) {
      for (const curve of this.#curves.values()) curve.scores = [];
      this.#every = 1;
    }
    this.#generation = generation;
    for (; generation > this.#every * MAX_SAMPLES; this.#every *= 2) {
      for (const it of this.#curves.values()) it.scores = it.scores.filter((_, i) => i % 2 === 0);
    }
    const keys = new Set(islands.map(({ key }) => key));
    for (const key of this.#curves.keys()) if (!keys.has(key)) this.#curves.delete(key);
    for (const { key, score = NaN } of islands) {
      const curve = this.#curves.get(key) ?? { colour: this.#spareColour(), scores: [] };
      const [{ scores }, count] = [curve, Math.ceil(generation / this.#every)];
      this.#curves.set(key, curve);
      while (scores.length < count) scores.push(scores.at(-1) ?? NaN);
      if (count) scores[count - 1] = score;
    }
  }

  /** The least used. */
  #spareColour() {
    const uses = Array(COLOURS).fill(0);
    for (const { colour } of this.#curves.values()) uses[colour]++;
    return uses.indexOf(Math.min(...uses));
  }
}
