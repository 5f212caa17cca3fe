// A conversation as ids. As in llm/text/quoting.py, what a message says stays text, even where it
// spells a control token.

import { render } from "./template.js";
import { anyOf } from "./tokenizer.js";

/**
 * @typedef {{role: string, content: string}} Message
 * @typedef {object} Chat
 * @property {any[]} template
 * @property {Record<string, any>} variables
 * @property {number | null} bos
 * @property {boolean} needsBos
 * @property {number[]} hidden Ids that a reply does not show.
 * @property {[number, number, number, number, number]} moment That of the trials.
 * @property {{messages: Message[], ids: number[] | null}[]} trials
 */

const PRIVATE_USE = 0xf0000;

export class Prompter {
  #tokenizer;
  #chat;
  #specials;
  #spelling;
  #secret = crypto.randomUUID();
  #twin;

  /** @param {import("./tokenizer.js").Tokenizer} tokenizer @param {Chat} chat */
  constructor(tokenizer, chat) {
    this.#tokenizer = tokenizer;
    this.#chat = chat;
    const added = [...tokenizer.added.values()];
    this.#specials = new Map(
      added.flatMap((token) => (token.special ? [[token.content, token.id]] : [])),
    );
    this.#spelling = anyOf([...this.#specials.keys()]);
    const renamed = (/** @type {string} */ content) => ({
      content: this.#alias(content),
      normalized: false,
      single_word: false,
    });
    this.#twin = tokenizer.encoder(
      added.map((token) => ({ ...token, ...(token.special && renamed(token.content)) })),
    );
  }

  /** @param {string} spelling */
  #alias(spelling) {
    return `\0${this.#secret}${this.#specials.get(spelling)}\0`;
  }

  /** Throws unless each trial gives what it gave in Python. */
  check() {
    const [year, month, ...rest] = this.#chat.moment;
    for (const { messages, ids } of this.#chat.trials) {
      let found = null;
      try {
        found = this.encode(messages, new Date(year, month - 1, ...rest));
      } catch {} // Python has null for a conversation that it refused.
      if (`${found}` !== `${ids}`)
        throw new Error("This browser does not build the prompts that Python does for this model.");
    }
  }

  /** @param {Message[]} messages */
  encode(messages, now = new Date()) {
    const { template, variables, bos, needsBos } = this.#chat;
    const used = new Set(JSON.stringify([messages, template, variables]));
    /** @type {Map<string, string>} */
    const masks = new Map();
    let spare = PRIVATE_USE;
    for (const [first] of this.#specials.keys()) {
      while (used.has(String.fromCodePoint(spare))) spare++;
      if (!masks.has(first)) masks.set(first, String.fromCodePoint(spare++));
    }
    const firsts = new Map(Array.from(masks, ([first, mask]) => [mask, first]));
    const unmask = (/** @type {string} */ text) =>
      text.replace(anyOf([...firsts.keys()]), (mask) => `${firsts.get(mask)}`);

    const quoted = messages.map(({ role, content }) => ({
      role,
      content: this.#masked(content, masks),
    }));
    const masked = render(template, variables, quoted, now);
    const prompt = unmask(masked);
    let ids;
    if (`${prompt.match(this.#spelling)}` === `${masked.match(this.#spelling)}`) {
      ids = this.#tokenizer.encode(prompt);
    } else {
      const aliased = masked.replace(this.#spelling, (spelling) => this.#alias(spelling));
      ids = this.#twin(unmask(aliased));
      this.#refuseForged(ids, masked);
    }
    if (needsBos && bos !== null) ids.unshift(bos);
    while (ids[0] === bos && ids[1] === bos) ids.shift();
    return ids;
  }

  /** A message may end with the start of a control token, which the template then completes. @param {string} text @param {Map<string, string>} masks */
  #masked(text, masks) {
    const spellings = [...this.#specials.keys()];
    let end = text.length;
    while (/[\p{White_Space}\x1c-\x1f]/u.test(text[end - 1] ?? "")) end--;
    return text.replace(anyOf([...masks.keys()]), (first, /** @type {number} */ at) => {
      const begins = (/** @type {string} */ spelling) =>
        text.startsWith(spelling, at) ||
        (at < end && end - at < spelling.length && spelling.startsWith(text.slice(at, end)));
      return spellings.some(begins) ? `${masks.get(first)}` : first;
    });
  }

  /** Ordinary merges may also assemble a control token. @param {number[]} ids @param {string} masked */
  #refuseForged(ids, masked) {
    /** @type {string[]} */
    const written = masked.match(this.#spelling) ?? [];
    for (const [spelling, id] of this.#specials) {
      const extra =
        ids.filter((each) => each === id).length >
        written.filter((each) => each === spelling).length;
      if (extra && id !== this.#tokenizer.bpe.unknown) {
        throw new Error(
          `A message holds ${spelling}, which this model can read only as a control token.`,
        );
      }
    }
  }
}
