// What the pages share. Text goes in through `textContent`, and never as HTML.

import { describeDevice } from "../runner/runner.js";

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {string} id @param {string} text */
export function show(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** With up to so many digits. @param {number} value */
export function short(value, digits = 6) {
  if (!Number.isFinite(value)) return "not finite";
  const near = Number(value.toPrecision(digits));
  return near && (Math.abs(near) < 1e-4 || Math.abs(near) >= 1e9)
    ? near.toExponential()
    : `${near}`;
}

/** @param {number} value */
export function whole(value) {
  return Math.round(value).toLocaleString("en");
}

/** @param {GPUDevice} device */
export function deviceName(device) {
  const { name, software } = describeDevice(device);
  return software ? `${name} (software)` : name;
}

/** Has the browser download some JSON. @param {string} name @param {string} text */
export function saveAs(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
