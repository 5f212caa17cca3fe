// Tables, and the numbers in them.

import { make, whole } from "./dom.js";

/** A measured value, with so many digits and no exponent. @param {number} value */
export function figure(value, digits = 3) {
  const exactly = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
  return value.toLocaleString("en", exactly);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} caption @param {string[]} heads @param {Node[][]} rows */
export function table(caption, heads, rows) {
  const head = make("tr", {}, ...heads.map((text) => make("th", {}, text)));
  const body = make("tbody", {}, ...rows.map((cells) => make("tr", {}, ...cells)));
  const whole = make("table", {}, make("caption", {}, caption), make("thead", {}, head), body);
  return make("div", { className: "wide", tabIndex: 0 }, whole);
}
