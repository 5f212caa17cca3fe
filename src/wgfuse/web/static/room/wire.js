// What two peers say to each other, and the checks on all of it, as in cluster/wire.py.

import { fromWords, wordsOf } from "../runner/numbers.js";

/**
 * @typedef {"float32" | "float64"} Real The type of a search's candidates and scores.
 * @typedef {Float32Array | Float64Array} Reals
 * @typedef {Record<keyof typeof PARTS, string | number> & {dtype: Real}} ProblemIdentity
 * @typedef {object} SharedProblem
 * @property {string} name
 * @property {string} digest
 * @property {ProblemIdentity} identity
 * @property {string} search
 * @property {[number | null, number | null][]} bounds An open side is null.
 * @typedef {{type: "hello", agent: string, sameSearch: boolean}
 *   | {type: "status", generation: number}
 *   | {type: "migrant", point: Reals, score: number}
 *   | {type: "bye"}} Event
 */

const VERSION = 3;
export const RELAY_VERSION = 1;
export const MAX_PEERS = 15;
export const SENT = { rate: 16, minPause: 0.25 };
const ALLOWED = { rate: 64, burst: 1024 };
const MAX_TEXT = 4096;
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

/** Why a peer is rejected. The message ends a sentence that starts with the peer's name. */
export class ProtocolViolation extends Error {}

export const seconds = () => performance.now() / 1000;

/** @param {string} type */
export function text(type, fields = {}) {
  return JSON.stringify({ type, ...fields });
}

/** @param {SharedProblem} problem */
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
  if (message.length > MAX_TEXT) throw new ProtocolViolation("sent a message that is too long");
  let data;
  try {
    data = JSON.parse(message);
  } catch {
    throw new ProtocolViolation(NONSENSE);
  }
  if (!isObject(data) || typeof data.type !== "string") throw new ProtocolViolation(NONSENSE);
  return data;
}

/** Checks and decodes one peer's messages, in order. */
export class Reader {
  #tokens = ALLOWED.burst;
  #greeted = false;
  /** @type {{bytes: Uint8Array<ArrayBuffer>, filled: number, score: number} | undefined} The one that is arriving. */
  #migrant;
  #problem;
  #clock;
  #counted;

  /** @param {SharedProblem} problem */
  constructor(problem, clock = seconds) {
    this.#problem = problem;
    this.#clock = clock;
    this.#counted = clock();
  }

  /** @param {string | ArrayBuffer} message @returns {Event | undefined} */
  read(message) {
    const now = this.#clock();
    this.#tokens = Math.min(this.#tokens + (now - this.#counted) * ALLOWED.rate, ALLOWED.burst) - 1;
    this.#counted = now;
    if (this.#tokens < 0) throw new ProtocolViolation("sent too many messages");
    if (typeof message !== "string") return this.#chunk(new Uint8Array(message));
    if (this.#migrant) throw new ProtocolViolation("sent a migrant that is too short");
    const data = parsed(message);
    if (!this.#greeted) return this.#hello(data);
    const { type, generation, score, length } = data;
    if (type === "status" && isCount(generation)) return { type, generation };
    if (type === "bye") return { type };
    if (type === "migrant" && Number.isFinite(score) && length !== undefined) {
      if (length !== this.#problem.bounds.length)
        throw new ProtocolViolation("sent a migrant of the wrong length");
      const size = 4 * wordsOf(this.#problem.identity.dtype) * length;
      this.#migrant = { bytes: new Uint8Array(size), filled: 0, score };
    } else if (["hello", "status", "migrant"].includes(type)) throw new ProtocolViolation(NONSENSE);
  }

  /** @param {any} data @returns {Event} */
  #hello({ type, version, problem: theirs, agent, search }) {
    if (type === "hello" && isCount(version) && version !== VERSION)
      throw new ProtocolViolation(
        `speaks version ${version} of the protocol, and this is ${VERSION}`,
      );
    if (type !== "hello" || !isCount(version) || !isObject(theirs))
      throw new ProtocolViolation(NONSENSE);
    const ours = /** @type {Record<string, unknown>} */ (this.#problem.identity);
    // With another precision, the digests would differ too.
    if (theirs.dtype !== ours.dtype)
      throw new ProtocolViolation(`does not compute in ${ours.dtype}, as this search does`);
    const parts = Object.entries(PARTS).filter(([key]) => theirs[key] !== ours[key]);
    if (parts.length) {
      const { settings } = theirs;
      const detail = settings && typeof settings === "string" ? ` (${settings.slice(0, 200)})` : "";
      const list = parts.map(([, words]) => words).join(", ");
      throw new ProtocolViolation(`runs another problem, which differs in ${list}${detail}`);
    }
    this.#greeted = true;
    const sameSearch = search === this.#problem.search;
    return { type, agent: agent === "Python" ? agent : "a browser", sameSearch };
  }

  /** @param {Uint8Array} chunk @returns {Event | undefined} */
  #chunk(chunk) {
    const [coming, { bounds, identity }] = [this.#migrant, this.#problem];
    if (!coming) throw new ProtocolViolation(NONSENSE);
    if (chunk.length !== Math.min(coming.bytes.length - coming.filled, CHUNK_BYTES))
      throw new ProtocolViolation("sent a migrant of the wrong length");
    coming.bytes.set(chunk, coming.filled);
    coming.filled += chunk.length;
    if (coming.filled < coming.bytes.length) return;
    this.#migrant = undefined;
    const point = fromWords(coming.bytes.buffer, identity.dtype);
    if (!point.every(Number.isFinite))
      throw new ProtocolViolation("sent a migrant that is not finite");
    const rounded = identity.dtype === "float32" ? Math.fround : Number;
    const inside = bounds.every(([low, high], i) => {
      return rounded(low ?? -Infinity) <= point[i] && point[i] <= rounded(high ?? Infinity);
    });
    if (!inside) throw new ProtocolViolation("sent a migrant that is out of bounds");
    return { type: "migrant", point, score: coming.score };
  }
}
