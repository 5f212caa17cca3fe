// Generates tokens, as llm/engines/paged.py does, for one conversation: its pages are in order.

/**
 * @typedef {object} Engine
 * @property {import("../runner/runner.js").Program} program
 * @property {number} batch The tokens in a tick of "prefill".
 * @property {number} unsplit The longest sequence for "decode".
 * @property {number} context
 * @property {number} vocabulary
 * @property {number} headSize
 * @property {{frequencies: number[], gain: number, long_frequencies: number[], long_after: number}} rope
 * @property {number} page The tokens in one.
 * @property {Record<string, [number, number]>} growth Each buffer's words: fixed, and for two pages.
 * @property {number} maxStops
 * @property {number} coldest
 * @typedef {object} Job
 * @property {number[]} prompt
 * @property {Record<string, any>} sampling By the names of Python's options.
 * @property {number[]} stopIds
 * @property {() => boolean} stopped
 * @property {(read: number) => void} onPrompt How many of its tokens are in the cache.
 * @property {(ids: number[]) => void} onTokens
 */

const STOPS = 12; // Where they start in `Sequence`, which llm/sequence.py lays out.
const FIRST_PAGES = 16;
const MAX_TICKS = 128; // The cache is grown for them beforehand.

export class Decoder {
  /** @type {number[]} */
  #cached = [];
  #pages = 0;
  #long = false;
  #ropeRows = 0;
  #runner;
  #engine;

  /** @param {import("../runner/runner.js").Runner} runner @param {Engine} engine */
  constructor(runner, engine) {
    this.#runner = runner;
    this.#engine = engine;
  }

  /** @param {Job} job @returns {Promise<"stop" | "length" | "context" | "cancelled">} */
  async generate(job) {
    const [runner, { context, unsplit, rope, vocabulary }] = [this.#runner, this.#engine];
    const tokens = [...job.prompt];
    if (tokens.length >= context) {
      throw new RangeError(
        `This comes to ${tokens.length} tokens, and the context holds ${context}. Start a new chat, or say less.`,
      );
    }
    if (!tokens.length || tokens.some((id) => id >= vocabulary))
      throw new RangeError("The model has no token for this text.");
    const limit = Math.min(tokens.length + (job.sampling.max_tokens ?? context), context);
    const longAfter = rope.long_frequencies.length ? rope.long_after : Infinity;
    let ended = false;
    while (!ended && tokens.length < limit && !job.stopped()) {
      const known = tokens.length;
      const long = known > longAfter;
      if (known === job.prompt.length || long !== this.#long)
        await this.#prefill(job, tokens, long);
      if (job.stopped()) break;
      // The length alone decides the stage and the frequencies, so no result depends on the submits.
      const ends = [limit, known + MAX_TICKS, unsplit + 1, longAfter + 1].filter(
        (end) => end > known,
      );
      const ticks = Math.min(...ends) - known;
      await this.#makeRoom(known + ticks - 1);
      const before = runner.progress;
      await runner.run(known > unsplit ? "decode-long" : "decode", ticks, {
        fetch: [["tokens", known, ticks]],
        onSubmit: ([words]) => {
          const made = [
            ...new Uint32Array(words).subarray(tokens.length - known, runner.progress - before),
          ];
          const stop = made.findIndex((id) => job.stopIds.includes(id));
          tokens.push(...made);
          this.#cached = tokens.slice(0, -1);
          ended = stop >= 0;
          job.onTokens(ended ? made.slice(0, stop + 1) : made);
          return !ended && !job.stopped();
        },
      });
    }
    return ended
      ? "stop"
      : tokens.length < limit
        ? "cancelled"
        : limit < context
          ? "length"
          : "context";
  }

  /** Takes all but the last token into the cache. @param {Job} job @param {number[]} tokens @param {boolean} long */
  async #prefill(job, tokens, long) {
    const [runner, { page, batch }, end] = [this.#runner, this.#engine, tokens.length - 1];
    let same = 0;
    while (long === this.#long && same < end && tokens[same] === this.#cached[same]) same++;
    const start = same - (same % page);
    if (long !== this.#long) [this.#long, this.#ropeRows] = [long, 0];
    this.#cached = tokens.slice(0, start);
    await this.#makeRoom(tokens.length);
    runner.reset();
    runner.write("sequence", this.#settings(job, end, start));
    runner.write("tokens", Uint32Array.from(tokens));
    const uses = new Uint32Array(this.#engine.vocabulary);
    tokens.forEach((id, at) => (uses[id] = at < job.prompt.length ? 1 : uses[id] + 2));
    runner.write("uses", uses);
    const onSubmit = () => {
      this.#cached = tokens.slice(0, Math.min(start + batch * runner.progress, end));
      job.onPrompt(this.#cached.length);
      return !job.stopped();
    };
    if (onSubmit() && start < end)
      await runner.run("prefill", Math.ceil((end - start) / batch), { onSubmit });
    runner.write("sequence", Uint32Array.of(tokens.length));
  }

  /** @param {Job} job @param {number} length @param {number} position */
  #settings({ sampling: s, stopIds }, length, position) {
    const words = new Uint32Array(STOPS + this.#engine.maxStops).fill(2 ** 32 - 1, STOPS);
    words.set([
      length,
      position,
      0,
      0,
      Number(s.seed & 0xffffffffn),
      Number(s.seed >> 32n),
      s.top_k,
    ]);
    const temperature = s.temperature >= this.#engine.coldest ? s.temperature : 0;
    const floats = [
      temperature,
      s.top_p,
      s.repetition_penalty,
      s.presence_penalty,
      s.frequency_penalty,
    ];
    new Float32Array(words.buffer).set(floats, STOPS - floats.length);
    words.set(stopIds.slice(0, this.#engine.maxStops), STOPS);
    return words;
  }

  /** @param {number} tokens */
  async #makeRoom(tokens) {
    const [runner, { page, context, growth, maxStops, rope, headSize }] = [
      this.#runner,
      this.#engine,
    ];
    if (tokens > this.#pages * page) {
      const ample = this.#pages + Math.max(this.#pages >> 3, FIRST_PAGES);
      const pages = Math.min(Math.max(Math.ceil(tokens / page), ample), Math.ceil(context / page));
      // Only `sequence` needs a capacity that is a whole number of pairs of pages.
      const size = (/** @type {string} */ name) =>
        growth[name][0] +
        growth[name][1] * (name === "sequence" ? Math.ceil(pages / 2) : pages / 2);
      await runner.grow(Object.fromEntries(Object.keys(growth).map((name) => [name, size(name)])));
      runner.write(
        "sequence",
        Uint32Array.from({ length: pages }, (_, i) => i),
        STOPS + maxStops,
      );
      this.#pages = pages;
    }
    const [first, frequencies] = [
      this.#ropeRows,
      this.#long ? rope.long_frequencies : rope.frequencies,
    ];
    const rows = new Float32Array((this.#pages * page - first) * headSize).map((_, i) => {
      const [position, pair] = [first + Math.floor(i / headSize), i % headSize >> 1];
      if (pair >= frequencies.length) return 1 - (i % 2);
      return rope.gain * (i % 2 ? Math.sin : Math.cos)(position * frequencies[pair]);
    });
    runner.write("rope", rows, first * headSize);
    this.#ropeRows = this.#pages * page;
  }
}
