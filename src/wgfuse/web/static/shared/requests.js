// Asks the page's own server for JSON, and turns a refusal into a sentence.

/** @param {string} path @param {RequestInit} [options] */
export async function ask(path, options) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  options?.signal?.throwIfAborted();
  throw new Error(answer?.detail ?? `The server answered with status ${response.status}.`);
}

/** @param {string} path @param {string} body */
export function post(path, body) {
  return ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
}

/** With an indent, but each list of numbers on one line. @param {unknown} data */
export function readable(data) {
  const flat = (/** @type {string} */ list) => JSON.stringify(JSON.parse(list));
  return JSON.stringify(data, null, 2).replace(/\[\n[-+\d.e,\s]+\]/g, flat);
}
