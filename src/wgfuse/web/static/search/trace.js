// Shows what the best candidate does, from the program of evolve/trace.py.

import { COLOURS, drawCurves } from "./chart.js";
import { element, make, short, show } from "../shared/dom.js";
import { fromWords } from "../runner/numbers.js";
import { Scene } from "./scene.js";

/**
 * @import {Dtype} from "../runner/numbers.js"
 * @import {Reals} from "../room/wire.js"
 * @import {Runner} from "../runner/runner.js"
 * @typedef {object} Trace
 * @property {string} caption
 * @property {number} frameRate
 * @property {{name: string, type: Dtype, shape: number[], start: number}[]} parts
 */

/** The figure on the page. */
export class TraceView {
  /** @type {ArrayLike<number>[]} */
  #curves = [];
  #trace;
  #scene;

  /** @param {Trace} trace */
  constructor(trace) {
    this.#trace = trace;
    const ranks = trace.parts.map((part) => part.shape.length);
    show("caption", trace.caption);
    element("trace").hidden = false;
    element("film").hidden = !ranks.includes(3);
    element("plot").hidden = !ranks.includes(1) && !ranks.includes(2);
    if (ranks.includes(3)) {
      this.#scene = new Scene(element("scene"), element("play"), element("frame"), trace.frameRate);
    }
    new ResizeObserver(() => this.#drawCurves()).observe(element("plot"));
  }

  /** @param {string} note */
  clear(note) {
    this.#curves = [];
    this.#drawCurves();
    this.#scene?.set([]);
    element("legend").replaceChildren(make("li", {}, note));
  }

  /** @param {ArrayBuffer} results */
  draw(results) {
    const parts = this.#trace.parts.map(({ name, type, shape, start }) => {
      const size = shape.reduce((a, b) => a * b, 1);
      const exact = fromWords(results, type, start, size);
      const values = Float64Array.from({ length: size }, (_, i) => Number(exact[i]));
      const text = type.startsWith("float") ? short(values[0]) : `${exact[0]}`;
      return { name, shape, values, text };
    });
    const curves = parts.flatMap(({ name, shape: [, count, pair], shape, values }) => {
      if (pair || !shape.length) return [];
      if (!count) return [{ name, values }];
      return Array.from({ length: count }, (_, column) => ({
        name: `${name}[:, ${column}]`,
        values: values.filter((_, i) => i % count === column),
      }));
    });
    this.#curves = curves.map((curve) => curve.values);
    this.#drawCurves();
    this.#scene?.set(parts.filter((part) => part.shape.length === 3));
    const keys = curves.map(({ name }, i) =>
      make("li", { className: `key colour-${i % COLOURS}` }, name),
    );
    const numbers = parts.filter((part) => !part.shape.length);
    element("legend").replaceChildren(
      ...keys.filter((key) => key.textContent),
      ...numbers.map(({ name, text }) => make("li", {}, `${name}: ${text}`)),
    );
  }

  #drawCurves() {
    const last = Math.max(...this.#curves.map((values) => values.length), 1) - 1;
    drawCurves(element("curves"), this.#curves, { first: 0, last });
  }
}

/** Traces one candidate at a time, beside the search. Only the latest that was asked for waits. */
export class Tracer {
  /** @type {Reals | undefined} */
  #wanted;
  /** @type {Promise<void> | undefined} */
  #working;
  #last = "";
  #closed = false;
  #runner;
  #report;

  /** @param {Runner} runner @param {(outcome: ArrayBuffer | Error) => void} report */
  constructor(runner, report) {
    this.#runner = runner;
    this.#report = report;
  }

  /** @param {Reals} point */
  follow(point) {
    if (this.#last === (this.#last = point.join())) return;
    this.#wanted = point;
    this.#working ??= this.#work();
  }

  async #work() {
    const onSubmit = () => !this.#closed;
    for (let point; (point = this.#wanted) && !this.#closed; ) {
      this.#wanted = undefined;
      this.#runner.reset();
      this.#runner.write("point", point.slice());
      const outcome = await this.#runner.run("trace", 1, { fetch: ["results"], onSubmit }).then(
        ([results]) => results,
        (error) => error,
      );
      if (!this.#closed) this.#report(outcome);
    }
    this.#working = undefined;
  }

  destroy() {
    this.#closed = true;
    this.#runner.destroy();
  }
}
