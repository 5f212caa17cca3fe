// The numbers in a buffer, by the names of NumPy's types.

/** @typedef {keyof typeof ARRAYS} Dtype */

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
};

/** How many words one number takes. @param {Dtype} dtype */
export function wordsOf(dtype) {
  if (!Object.hasOwn(ARRAYS, dtype)) throw new RangeError(`No buffer holds the type ${dtype}.`);
  return ARRAYS[dtype].BYTES_PER_ELEMENT / 4;
}

/**
 * A view of `count` numbers from the word `offset` on, or of all that follow it.
 * @template {Dtype} T
 * @param {ArrayBuffer} words @param {T} dtype @param {number} offset @param {number} [count]
 * @returns {InstanceType<(typeof ARRAYS)[T]>}
 */
export function fromWords(words, dtype, offset = 0, count) {
  const most = Math.floor((words.byteLength / 4 - offset) / wordsOf(dtype));
  return new /** @type {any} */ (ARRAYS[dtype])(words, 4 * offset, count ?? most);
}

/** @param {Iterable<number | bigint>} numbers @param {Dtype} dtype @returns {ArrayBuffer} */
export function toWords(numbers, dtype) {
  const long = wordsOf(dtype) === 2 && dtype !== "float64";
  return /** @type {any} */ (ARRAYS[dtype]).from(numbers, long ? BigInt : Number).buffer;
}
