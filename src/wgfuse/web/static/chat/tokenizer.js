// Reads a tokenizer.json, and gives the ids that the `tokenizers` package gives.
// llm/text/portable_tokenizer.py says which files it takes.

import { Bpe, UTF8 } from "./bpe.js";

/**
 * @typedef {{type: string} & Record<string, any>} Step
 * @typedef {object} Added
 * @property {number} id
 * @property {string} content
 * @property {boolean} [special]
 * @property {boolean} [normalized]
 * @property {boolean} [single_word]
 * @property {boolean} [lstrip]
 * @property {boolean} [rstrip]
 * @typedef {object} Spec
 * @property {import("./bpe.js").Model} model
 * @property {Added[]} added_tokens
 * @property {Step | null} normalizer
 * @property {Step | null} pre_tokenizer
 * @property {Step | null} decoder
 * @typedef {{text: string, first: boolean}} Piece `first` if the whole text starts with it.
 */

const GPT2 = regex(
  String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`,
);
const SPACE = /\p{White_Space}/u;
const WORD = String.raw`[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]`;
// In Chromium 156, a class followed by `$` matches no character beyond U+FFFF. A lookahead does.
const [WORD_ENDS, WORD_STARTS] = [RegExp(`${WORD}(?![^])`, "u"), RegExp(`^${WORD}`, "u")];

// Byte-level vocabularies write a visible byte as itself, and the rest from U+0100 on.
let unseen = 256;
const LETTERS = Array.from({ length: 256 }, (_, byte) => {
  return String.fromCharCode(
    byte > 32 && (byte < 127 || byte > 160) && byte !== 173 ? byte : unseen++,
  );
});
const BYTES = new Map(LETTERS.map((letter, byte) => [letter, byte]));

/** @param {string} text */
function escaped(text) {
  return text.replace(/[^\p{L}\p{N}]/gu, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
}

/** Matches the longest. @param {string[]} texts */
export function anyOf(texts) {
  return RegExp(
    [...texts]
      .sort((a, b) => b.length - a.length)
      .map(escaped)
      .join("|") || "(?!)",
    "gu",
  );
}

/** From Oniguruma's spelling. @param {string} source */
function regex(source) {
  /** @type {Record<string, string>} */
  const own = { s: "\\p{White_Space}", S: "\\P{White_Space}", d: "\\p{Nd}" };
  const cases = (/** @type {string} */ c) =>
    `[${c}${c.toUpperCase()}${{ s: "ſ", k: "\u212a" }[c] ?? ""}]`;
  const respelled = source
    .replace(/\\(.)/gsu, (whole, c) => own[c] ?? (/[a-z]/i.test(c) ? whole : escaped(c)))
    .replace(/\(\?i:([a-z'|]+)\)/g, (_, words) => `(?:${words.replace(/[a-z]/g, cases)})`);
  return RegExp(respelled, "gu");
}

/** @param {Step | null} step @returns {Step[]} */
function stepsOf(step) {
  if (step?.type !== "Sequence") return step ? [step] : [];
  return (step.normalizers ?? step.pretokenizers ?? step.decoders).flatMap(stepsOf);
}

/** @param {Step} step @param {string} text */
function replace({ pattern, content }, text) {
  return text.replaceAll(pattern.String, () => content);
}

/** @param {Piece} piece @param {RegExp} pattern @param {string} behavior @returns {Piece[]} */
function split({ text, first }, pattern, behavior, invert = false) {
  /** @type {{start: number, end: number, hit: boolean}[]} */
  const spans = [];
  let [start, last] = [0, /** @type {boolean | undefined} */ (undefined)];
  const add = (/** @type {number} */ end, /** @type {boolean} */ hit) => {
    const joins = {
      MergedWithPrevious: hit && last === false,
      MergedWithNext: last && !hit,
      Contiguous: hit === last,
    };
    if (joins[/** @type {keyof joins} */ (behavior)]) spans[spans.length - 1].end = end;
    else spans.push({ start, end, hit });
    [start, last] = [end, hit];
  };
  for (const { index, 0: found } of text.matchAll(pattern)) {
    if (index > start) add(index, invert);
    add(index + found.length, !invert);
  }
  if (start < text.length) add(text.length, invert);
  const kept = spans.filter(
    ({ start, end, hit }) => end > start && !(hit && behavior === "Removed"),
  );
  return kept.map(({ start, end }) => ({ text: text.slice(start, end), first: first && !start }));
}

/** @type {Record<string, (step: Step) => (piece: Piece) => Piece[]>} */
const PRE_TOKENIZERS = {
  Split({ pattern, behavior, invert }) {
    const found = "Regex" in pattern ? regex(pattern.Regex) : anyOf([pattern.String]);
    return (piece) => split(piece, found, behavior, invert);
  },
  Digits: (step) => (piece) =>
    split(piece, /\p{N}/gu, step.individual_digits ? "Isolated" : "Contiguous"),
  ByteLevel:
    (step) =>
    ({ text, first }) => {
      const piece = { text: step.add_prefix_space && text[0] !== " " ? ` ${text}` : text, first };
      return (step.use_regex === false ? [piece] : split(piece, GPT2, "Isolated")).map((each) => {
        return {
          ...each,
          text: Array.from(UTF8.encode(each.text), (byte) => LETTERS[byte]).join(""),
        };
      });
    },
  Metaspace:
    ({ replacement: mark, prepend_scheme: scheme = "always", split: splits }) =>
    (piece) => {
      let text = piece.text.replaceAll(" ", mark);
      if ((scheme === "always" || (scheme === "first" && piece.first)) && !text.startsWith(mark))
        text = mark + text;
      return splits === false
        ? [{ ...piece, text }]
        : split({ ...piece, text }, anyOf([mark]), "MergedWithNext");
    },
};

/**
 * Gives a function that cuts those tokens out of a text.
 * @param {Added[]} tokens @param {(text: string) => string} spell
 * @returns {(piece: Piece) => (Piece | number)[]}
 */
function extractor(tokens, spell) {
  const spelled = new Map(tokens.map((token) => [spell(token.content), token]));
  const pattern = anyOf([...spelled.keys()]);
  return ({ text, first }) => {
    const parts = [];
    let done = 0;
    for (const { index, 0: found } of text.matchAll(pattern)) {
      const { id, single_word, lstrip, rstrip } = /** @type {Added} */ (spelled.get(found));
      let [start, end] = [index, index + found.length];
      const [left, right] = [text.slice(Math.max(start - 2, 0), start), text.slice(end, end + 2)];
      if (single_word && (WORD_ENDS.test(left) || WORD_STARTS.test(right))) continue;
      while (lstrip && start > done && SPACE.test(text[start - 1])) start--;
      while (rstrip && SPACE.test(text[end] ?? "")) end++;
      if (done < start) parts.push({ text: text.slice(done, start), first: first && !done });
      parts.push(id);
      done = end;
    }
    return done < text.length
      ? [...parts, { text: text.slice(done), first: first && !done }]
      : parts;
  };
}

export class Tokenizer {
  #spec;
  #spellings;

  /** @param {Spec} spec */
  constructor(spec) {
    this.#spec = spec;
    this.bpe = new Bpe(spec.model);
    this.added = new Map(spec.added_tokens.map((token) => [token.id, token]));
    this.#spellings = new Map(Array.from(this.bpe.ids, ([token, id]) => [id, token]));
    /** Text to ids. It adds no BOS. */
    this.encode = this.encoder(spec.added_tokens);
  }

  /** `encode`, but with these added tokens. @param {Added[]} added @returns {(text: string) => number[]} */
  encoder(added) {
    const normalizers = stepsOf(this.#spec.normalizer);
    const normalize = (/** @type {string} */ whole) =>
      normalizers.reduce((text, step) => {
        if (step.type === "Prepend") return text && step.prepend + text;
        return step.type === "Replace" ? replace(step, text) : text.normalize(step.type);
      }, whole);
    /** @type {((piece: Piece) => (Piece | number)[])[]} */
    const stages = [
      extractor(
        added.filter((token) => !token.normalized),
        String,
      ),
      (piece) => [{ ...piece, text: normalize(piece.text) }],
      extractor(
        added.filter((token) => token.normalized),
        normalize,
      ),
      ...stepsOf(this.#spec.pre_tokenizer).map((step) => PRE_TOKENIZERS[step.type](step)),
      (piece) => this.bpe.encode(piece.text),
    ];
    return (text) => {
      /** @type {(Piece | number)[]} */
      let parts = [{ text, first: true }];
      for (const stage of stages)
        parts = parts.flatMap((part) => (typeof part === "number" ? part : stage(part)));
      return /** @type {number[]} */ (parts);
    };
  }

  /**
   * The bytes that a token adds to a text, as in llm/text/pieces.py.
   * @param {number} id @param {boolean} first
   */
  #spell(id, first) {
    const added = this.added.get(id);
    let text = added?.content ?? this.#spellings.get(id);
    if (text === undefined) return undefined;
    let fused = false;
    for (const step of stepsOf(this.#spec.decoder)) {
      if (step.type === "ByteLevel") {
        const bytes = Array.from(text, (letter) => BYTES.get(letter) ?? -1);
        return added || bytes.includes(-1) ? UTF8.encode(text) : Uint8Array.from(bytes);
      } else if (step.type === "ByteFallback" && /^<0x[\da-fA-F]{2}>$/.test(text)) {
        const byte = parseInt(text.slice(3), 16);
        if (byte > 127) return Uint8Array.of(byte);
        text = String.fromCharCode(byte);
      } else if (step.type === "Metaspace") {
        text = text.replaceAll(
          step.replacement,
          first && step.prepend_scheme !== "never" ? "" : " ",
        );
      } else if (step.type === "Strip" && (first || !fused)) {
        for (let i = 0; i < step.start && text.startsWith(step.content); i++)
          text = text.slice(step.content.length);
      } else if (step.type === "Replace") text = replace(step, text);
      fused ||= step.type === "Fuse";
    }
    return UTF8.encode(text);
  }

  /**
   * Gives a function from each next id to the text that is safe to show: never half a character.
   * With no id, it gives what was held back.
   * @param {Set<number>} hidden
   */
  stream(hidden) {
    const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
    let first = true;
    return (/** @type {number | undefined} */ id = undefined) => {
      if (id === undefined) return utf8.decode();
      const bytes = hidden.has(id) ? undefined : this.#spell(id, first);
      first &&= !bytes;
      return utf8.decode(bytes, { stream: true });
    };
  }
}
