// A form's fields for numbers, which say what is wrong with what is typed.

import { make } from "./dom.js";

/**
 * @typedef {object} Field
 * @property {string} key
 * @property {string} label
 * @property {"int" | "long" | "float" | "bool" | "seed"} kind A long is an integer of 64 bits.
 * @property {string} value
 * @property {number[]} limits
 * @property {string} [blank] What an empty field means, if it may be empty.
 * @property {boolean} [fixed] The kernel was compiled for this one value.
 * @property {number[]} [words] Where an argument lies in its buffer.
 * @property {import("../runner/numbers.js").Dtype} [dtype] How it is stored there.
 * @typedef {Record<string, number | bigint | undefined>} Values
 */

const INFINITE = new Map([
  ["inf", Infinity],
  ["-inf", -Infinity],
  ["nan", NaN],
]);
const LARGEST_FLOAT32 = 3.4e38;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** @param {Field} field @param {string} typed */
function parse({ kind, label, limits, blank, dtype = "float32" }, typed) {
  const largest = dtype === "float64" ? Number.MAX_VALUE : LARGEST_FLOAT32;
  const [low = -largest, high = largest] = limits;
  const text = typed.trim().replace("−", "-");
  if (blank && !text) return undefined;
  if (kind === "seed") {
    if (/^\d{1,20}$/.test(text) && BigInt(text) < 2n ** 64n) return BigInt(text);
    throw new RangeError(`${label} must be a whole number from 0 to 2⁶⁴ − 1.`);
  }
  if (kind === "long") {
    const wrap = dtype === "int64" ? BigInt.asIntN : BigInt.asUintN;
    if (/^-?\d{1,20}$/.test(text) && wrap(64, BigInt(text)) === BigInt(text)) return BigInt(text);
    throw new RangeError(`${label} must be a whole number within ${dtype}'s range.`);
  }
  if (high === largest && INFINITE.has(text)) return INFINITE.get(text);
  const value = DECIMAL.test(text) ? Number(text) : NaN;
  if (low <= value && value <= high && (kind === "float" || Number.isInteger(value))) return value;
  const range = high === largest ? `within ${dtype}'s range` : `from ${low} to ${high}`;
  const comma = text.includes(",") ? " Write it with no comma." : "";
  throw new RangeError(
    `${label} must be a ${kind === "int" ? "whole " : ""}number ${range}.${comma}`,
  );
}

/**
 * Adds the fields to a form, and gives a function that reads them, or throws.
 * @param {HTMLElement} form @param {Field[]} fields
 */
export function addFields(form, fields) {
  const inputs = fields.map(({ label, kind, value, fixed = false, blank = "" }) => {
    const input = make("input", { value, placeholder: blank, spellcheck: false, disabled: fixed });
    if (kind === "bool") Object.assign(input, { type: "checkbox", checked: value === "true" });
    const note = fixed ? [make("small", {}, "Fixed: it is compiled in.")] : [];
    form.append(make("label", {}, make("span", {}, label), input, ...note));
    return input;
  });
  return () => {
    /** @type {Values} */
    const values = {};
    for (const input of inputs) input.ariaInvalid = null;
    fields.forEach((field, i) => {
      inputs[i].ariaInvalid = "true";
      values[field.key] =
        field.kind === "bool" ? +inputs[i].checked : parse(field, inputs[i].value);
      inputs[i].ariaInvalid = null;
    });
    return values;
  };
}
