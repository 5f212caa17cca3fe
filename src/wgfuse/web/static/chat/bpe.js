// Byte-pair encoding of one word, in time n log n: with Metaspace, a whole text is one word.

/**
 * @typedef {object} Model The "model" of a tokenizer.json.
 * @property {Record<string, number>} vocab
 * @property {(string | string[])[]} merges
 * @property {string | null} [unk_token]
 * @property {boolean} [fuse_unk]
 * @property {boolean} [byte_fallback]
 * @property {boolean} [ignore_merges]
 */

const SPAN = 2 ** 26; // Two numbers below this are packed into one.
export const UTF8 = new TextEncoder();

/** @param {number[]} heap @param {number} key */
function push(heap, key) {
  let at = heap.length;
  for (; at && key < heap[(at - 1) >> 1]; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
  heap[at] = key;
}

/** @param {number[]} heap */
function pop(heap) {
  const [least, key] = [heap[0], heap.pop() ?? 0];
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (heap[child + 1] < heap[child]) child++;
    if (key <= heap[child]) break;
    heap[at] = heap[child];
    at = child;
  }
  if (heap.length) heap[at] = key;
  return least;
}

export class Bpe {
  /** @type {Map<number, number>} */
  #ranks = new Map();
  #made;
  #model;

  /** @param {Model} model */
  constructor(model) {
    this.#model = model;
    this.ids = new Map(Object.entries(model.vocab));
    this.unknown = this.ids.get(model.unk_token ?? "");
    this.#made = model.merges.map((merge, rank) => {
      const [left, right] = typeof merge === "string" ? merge.split(" ") : merge;
      this.#ranks.set(model.vocab[left] * SPAN + model.vocab[right], rank);
      return model.vocab[left + right];
    });
  }

  /** @param {string} word */
  #letters(word) {
    const { fuse_unk, byte_fallback } = this.#model;
    const [ids, unknown] = [/** @type {number[]} */ ([]), this.unknown];
    const byte = (/** @type {number} */ b) =>
      `<0x${b.toString(16).toUpperCase().padStart(2, "0")}>`;
    let owed = false;
    for (const letter of word) {
      const id = this.ids.get(letter);
      if (id === undefined && byte_fallback) {
        const bytes = Array.from(UTF8.encode(letter), (b) => this.ids.get(byte(b)) ?? -1);
        if (!bytes.includes(-1) && ids.push(...bytes)) continue;
      }
      if (owed && unknown !== undefined && (id !== undefined || !fuse_unk)) ids.push(unknown);
      if (id !== undefined) ids.push(id);
      owed = id === undefined;
    }
    return owed && unknown !== undefined ? [...ids, unknown] : ids;
  }

  /** @param {string} word */
  encode(word) {
    const whole = this.#model.ignore_merges ? this.ids.get(word) : undefined;
    if (whole !== undefined) return [whole];
    const ids = this.#letters(word);
    const [before, after] = [ids.map((_, at) => at - 1), ids.map((_, at) => at + 1)];
    /** @type {number[]} */
    const heap = [];
    const rankAt = (/** @type {number} */ at) => this.#ranks.get(ids[at] * SPAN + ids[after[at]]);
    const enqueue = (/** @type {number} */ at) => {
      const rank = rankAt(at);
      if (rank !== undefined) push(heap, rank * SPAN + at);
    };
    ids.forEach((_, at) => enqueue(at));
    while (heap.length) {
      const key = pop(heap);
      const [at, made] = [key % SPAN, this.#made[Math.floor(key / SPAN)]];
      if (this.#made[rankAt(at) ?? -1] !== made) continue; // A neighbour has changed since.
      [ids[at], ids[after[at]]] = [made, NaN];
      after[at] = after[after[at]];
      before[after[at]] = at;
      enqueue(before[at]);
      enqueue(at);
    }
    return ids.filter((id) => id >= 0);
  }
}
