// What two peers say to each other, and the checks on all of it, as in cluster/wire.py.

import { fromWords, wordsOf } from "../runner/numbers.js";

/**
 * @typedef {"float32" | "float64"} Real The type of a search's candidates and scores.
 * @typedef {Float32Array | Float64Array} Reals
 * @typedef {Record<keyof typeof PARTS, string | number> & {dtype: Real}} Identity
 * @typedef {object} Terms
 * @property {string} name
 * @property {string} digest
 * @property {Identity} identity
 * @property {string} search
 * @property {[number | null, number | null][]} bounds An open side is null.
 * @typedef {{type: "hello", agent: string, sameSearch: boolean}
 *   | {type: "status", generation: number}
 *   | {type: "migrant", point: Reals, score: number}
 *   | {type: "bye"}} Event
 */

const VERSION = 3;
export const RELAY_VERSION = 1;
export const MOST_PEERS = 15;
export const SENT = { rate: 16, leastPause: 0.25 };
const ALLOWED = { rate: 64, burst: 1024 };
const MOST_TEXT = 4096;
const CHUNK_BYTES = 2 ** 14;
const NONSENSE = "sent a message that makes no sense";

const PARTS = {
  parameters: "the number of parameters",
  direction: "the direction",
  objective: "the objective's code",
  bounds: "the bounds",
  args: "the arguments",
  settings: "the settings",
};

/** Why a peer is sent away for good: the end of a sentence that starts with its name. */
export class Breach extends Error {}

export const seconds = () => performance.now() / 1000;

/** @param {string} type */
export function text(type, fields = {}) {
  return JSON.stringify({ type, ...fields });
}

/** @param {Terms} terms */
export function hello({ identity, search }) {
  return text("hello", { version: VERSION, agent: "browser", problem: identity, search });
}

/** Its bytes are as the GPU gave them, which is little-endian. @param {Reals} point @param {number} score */
export function migrant(point, score) {
  const bytes = point.slice().buffer;
  const chunks = Array.from({ length: Math.ceil(bytes.byteLength / CHUNK_BYTES) }, (_, i) => {
    return bytes.slice(i * CHUNK_BYTES, (i + 1) * CHUNK_BYTES);
  });
  return [text("migrant", { score, length: point.length }), ...chunks];
}

/** @param {any} value */
function isCount(value) {
  return Number.isInteger(value) && value >= 0 && value < 2 ** 31;
}

/** @param {any} value */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** @param {string} message */
function parsed(message) {
  if (message.length > MOST_TEXT) throw new Breach("sent a message that is too long");
  let data;
  try {
    data = JSON.parse(message);
  } catch {
    throw new Breach(NONSENSE);
  }
  if (!isObject(data) || typeof data.type !== "string") throw new Breach(NONSENSE);
  return data;
}

/** Of one peer's messages, in order. */
export class Reader {
  #tokens = ALLOWED.burst;
  #greeted = false;
  /** @type {{bytes: Uint8Array<ArrayBuffer>, filled: number, score: number} | undefined} The one on its way. */
  #migrant;
  #terms;
  #clock;
  #counted;

  /** @param {Terms} terms */
  constructor(terms, clock = seconds) {
    this.#terms = terms;
    this.#clock = clock;
    this.#counted = clock();
  }

  /** @param {string | ArrayBuffer} message @returns {Event | undefined} */
  read(message) {
    const now = this.#clock();
    this.#tokens = Math.min(this.#tokens + (now - this.#counted) * ALLOWED.rate, ALLOWED.burst) - 1;
    this.#counted = now;
    if (this.#tokens < 0) throw new Breach("sent too many messages");
    if (typeof message !== "string") return this.#chunk(new Uint8Array(message));
    if (this.#migrant) throw new Breach("sent a migrant that is too short");
    const data = parsed(message);
    if (!this.#greeted) return this.#hello(data);
    const { type, generation, score, length } = data;
    if (type === "status" && isCount(generation)) return { type, generation };
    if (type === "bye") return { type };
    if (type === "migrant" && Number.isFinite(score) && length !== undefined) {
      if (length !== this.#terms.bounds.length)
        throw new Breach("sent a migrant of the wrong length");
      const size = 4 * wordsOf(this.#terms.identity.dtype) * length;
      this.#migrant = { bytes: new Uint8Array(size), filled: 0, score };
    } else if (["hello", "status", "migrant"].includes(type)) throw new Breach(NONSENSE);
  }

  /** @param {any} data @returns {Event} */
  #hello({ type, version, problem, agent, search }) {
    if (type === "hello" && isCount(version) && version !== VERSION)
      throw new Breach(`speaks version ${version} of the protocol, and this is ${VERSION}`);
    if (type !== "hello" || !isCount(version) || !isObject(problem)) throw new Breach(NONSENSE);
    const ours = /** @type {Record<string, unknown>} */ (this.#terms.identity);
    // With another precision, the digests would differ too.
    if (problem.dtype !== ours.dtype)
      throw new Breach(`does not compute in ${ours.dtype}, as this search does`);
    const parts = Object.entries(PARTS).filter(([key]) => problem[key] !== ours[key]);
    if (parts.length) {
      const { settings } = problem;
      const detail = settings && typeof settings === "string" ? ` (${settings.slice(0, 200)})` : "";
      const list = parts.map(([, words]) => words).join(", ");
      throw new Breach(`runs another problem, which differs in ${list}${detail}`);
    }
    this.#greeted = true;
    const sameSearch = search === this.#terms.search;
    return { type, agent: agent === "Python" ? agent : "a browser", sameSearch };
  }

  /** @param {Uint8Array} chunk @returns {Event | undefined} */
  #chunk(chunk) {
    const [coming, { bounds, identity }] = [this.#migrant, this.#terms];
    if (!coming) throw new Breach(NONSENSE);
    if (chunk.length !== Math.min(coming.bytes.length - coming.filled, CHUNK_BYTES))
      throw new Breach("sent a migrant of the wrong length");
    coming.bytes.set(chunk, coming.filled);
    coming.filled += chunk.length;
    if (coming.filled < coming.bytes.length) return;
    this.#migrant = undefined;
    const point = fromWords(coming.bytes.buffer, identity.dtype);
    if (!point.every(Number.isFinite)) throw new Breach("sent a migrant that is not finite");
    const rounded = identity.dtype === "float32" ? Math.fround : Number;
    const inside = bounds.every(([low, high], i) => {
      return rounded(low ?? -Infinity) <= point[i] && point[i] <= rounded(high ?? Infinity);
    });
    if (!inside) throw new Breach("sent a migrant that is out of bounds");
    return { type: "migrant", point, score: coming.score };
  }
}
