// Sets a `Program` to other settings, by the formulas of core/formula.py.

import { toWords } from "../runner/numbers.js";

/**
 * @import {Dtype} from "../runner/numbers.js"
 * @import {Program} from "../runner/runner.js"
 * @typedef {number | string | any[]} Tree
 * @typedef {[buffer: string, index: number, dtype: Dtype, value: Tree]} Word
 * @typedef {object} Recipe
 * @property {Record<string, Tree>} sizes
 * @property {Record<string, Tree[]>} threads
 * @property {Word[]} words
 */

/** @type {Record<string, (a: number, b: number) => number>} */
const OPERATIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "//": (a, b) => Math.floor(a / b),
  "**": Math.pow,
  min: Math.min,
  max: Math.max,
  log: Math.log,
  sqrt: Math.sqrt,
  isqrt: (a) => Math.floor(Math.sqrt(a)),
};

/** A function of the index in a sum. @param {Tree} tree @param {Record<string, number>} settings */
function compile(tree, settings) {
  /** @type {(index: number) => number} */
  let value;
  if (tree === "#") value = (index) => index;
  else if (typeof tree !== "object")
    value = () => (typeof tree === "string" ? settings[tree] : tree);
  else {
    const [a, b = a] = tree.slice(1).map((operand) => compile(operand, settings));
    const operation = OPERATIONS[tree[0]];
    value = (index) => {
      if (tree[0] !== "sum") return operation(a(index), b === a ? NaN : b(index));
      let total = 0;
      for (let i = 0, count = a(index); i < count; i++) total += b(i);
      return total;
    };
  }
  return value;
}

/**
 * A copy of some JSON, with the parts that `changes` has. A part that is null there is left out.
 * @param {any} whole @param {any} changes
 * @returns {any}
 */
export function changed(whole, changes) {
  if (!changes || typeof changes !== "object" || Array.isArray(changes)) return changes;
  const copy = { ...whole };
  for (const [key, part] of Object.entries(changes)) {
    if (part === null) delete copy[key];
    else copy[key] = changed(copy[key], part);
  }
  return copy;
}

/**
 * The program with its buffers and dispatches resized. Its numbers are a separate step, so that a
 * size which the GPU refuses costs nothing.
 * @param {Program} program @param {Recipe} recipe @param {Record<string, number>} settings
 * @returns {Program}
 */
export function resized(program, { sizes, threads }, settings) {
  const [buffers, stages] = [{ ...program.buffers }, { ...program.stages }];
  for (const [name, size] of Object.entries(sizes)) {
    buffers[name] = { ...buffers[name], words: compile(size, settings)(0) };
  }
  for (const [name, counts] of Object.entries(threads)) {
    stages[name] = stages[name].map((each, i) => ({
      ...each,
      threads: compile(counts[i], settings)(0),
    }));
  }
  return { ...program, buffers, stages };
}

/**
 * @param {import("../runner/runner.js").Runner} runner
 * @param {Word[]} words @param {Record<string, number>} settings
 */
export function writeWords(runner, words, settings) {
  for (const [buffer, index, dtype, tree] of words) {
    runner.write(buffer, toWords([compile(tree, settings)(0)], dtype), index);
  }
}
