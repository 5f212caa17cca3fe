// Loads an exported language model onto the GPU.

import { Decoder } from "./decoder.js";
import { Files } from "./files.js";
import { Prompter } from "./prompt.js";
import { Runner, describeDevice } from "../runner/runner.js";
import { Tokenizer } from "./tokenizer.js";

/**
 * @import {File} from "./files.js"
 * @typedef {object} Manifest
 * @property {File} tokenizer
 * @property {{hardware: File, software: File}} engines
 * @property {(File & {parts: [buffer: string, offset: number, words: number][]})[]} shards
 * @property {import("./prompt.js").Chat} chat
 * @property {number[]} stopIds
 */

const AT_ONCE = 3; // Shards, so the tab never holds more than these.

/**
 * @param {GPUDevice} device @param {File} index
 * @param {(bytes: number, total: number, downloading: boolean) => void} onProgress
 */
export async function loadModel(device, index, onProgress) {
  let total = 0;
  const files = new Files((bytes) => total && onProgress(bytes, total, files.downloading));
  /** @type {Manifest} */
  const { tokenizer: vocabulary, engines, shards, chat, stopIds } = await files.json(index);
  const kernels = engines[describeDevice(device).software ? "software" : "hardware"];
  const needed = [index, vocabulary, kernels, ...shards];
  total = needed.reduce((sum, file) => sum + file.bytes, 0);
  await files.keepOnly(needed); // First, as an earlier export may have filled the cache.

  const [spec, engine] = await Promise.all([files.json(vocabulary), files.json(kernels)]);
  const tokenizer = new Tokenizer(spec);
  const prompter = new Prompter(tokenizer, chat);
  prompter.check();
  const runner = await Runner.load(device, engine.program);
  const waiting = [...shards];
  const upload = async () => {
    for (let shard; (shard = waiting.shift()); ) {
      const data = await files.get(shard);
      let start = 0;
      for (const [buffer, offset, words] of shard.parts) {
        runner.write(buffer, new Uint32Array(data, 4 * start, words), offset);
        start += words;
      }
      await runner.read("status"); // So that the GPU has taken it before the next comes.
    }
  };
  // After a failure, the shards that are under way are still finished and kept.
  const uploads = Array.from({ length: AT_ONCE }, () =>
    upload().finally(() => (waiting.length = 0)),
  );
  await Promise.allSettled(uploads);
  await Promise.all(uploads);
  const decoder = new Decoder(runner, engine);
  return { tokenizer, prompter, decoder, stopIds, hidden: new Set(chat.hidden), files, total };
}
