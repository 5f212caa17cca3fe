// What a dispatch costs, by Maczan's method, as in bench/overhead.py.

import { finish, record } from "../runner/commands.js";
import { DeviceError, checked, compile } from "../runner/device.js";
import { now } from "./rounds.js";

/**
 * @import {Launch} from "../runner/commands.js"
 * @import {Trial} from "./rounds.js"
 * @import {Kernel} from "../runner/runner.js"
 */

export class DispatchOverhead {
  #count = 0;
  #device;
  #length;
  #word;
  #stamps;
  #queries;
  #staging;
  /** @type {Launch[]} */
  #link;

  /** @type {Record<string, Trial>} */
  trials = {
    single: (repeats) => checked(this.#device, () => this.#single(repeats)),
    submits: (repeats) => checked(this.#device, () => this.#sent(1, repeats * this.#length)),
    one_pass: (repeats) => checked(this.#device, () => this.#onePass(repeats)),
  };

  /** @param {GPUDevice} device @param {GPUComputePipeline} pipeline @param {number} length */
  constructor(device, pipeline, length) {
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ, QUERY_RESOLVE } = GPUBufferUsage;
    this.#device = device;
    this.#length = length;
    this.#word = device.createBuffer({ size: 4, usage: STORAGE | COPY_SRC });
    this.#staging = device.createBuffer({ size: 4, usage: MAP_READ | COPY_DST });
    this.#stamps = device.createBuffer({ size: 16, usage: QUERY_RESOLVE | COPY_SRC });
    if (device.features.has("timestamp-query"))
      this.#queries = device.createQuerySet({ type: "timestamp", count: 2 });
    const entries = [{ binding: 0, resource: { buffer: this.#word } }];
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    this.#link = [{ pipeline, group, grid: [1, 1] }];
  }

  /**
   * It checks each way of sending, as does every trial.
   * @param {GPUDevice} device @param {Kernel} kernel @param {number} length
   */
  static async load(device, kernel, length) {
    const overhead = new DispatchOverhead(device, await compile(device, "link", kernel), length);
    for (const trial of Object.values(overhead.trials)) await trial(1);
    return overhead;
  }

  async waitSeconds() {
    let least = Infinity;
    for (let i = 0; i < 3; i++) least = Math.min(least, (await this.trials.single(1)).seconds);
    return least;
  }

  /** @param {number} repeats */
  async #single(repeats) {
    const started = now();
    for (let i = 0; i < repeats; i++) await this.#read(1, 1);
    return { seconds: now() - started };
  }

  /** @param {number} repeats */
  async #onePass(repeats) {
    const [device, querySet] = [this.#device, this.#queries];
    if (!querySet) return { ...(await this.#sent(this.#length, repeats)), gpu_seconds: null };
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
    const found = await this.#sent(this.#length, repeats, { timestampWrites });
    const encoder = device.createCommandEncoder();
    encoder.resolveQuerySet(querySet, 0, 2, this.#stamps, 0);
    const [stamps] = await finish(device, encoder, [{ buffer: this.#stamps, start: 0, size: 16 }]);
    const [start, end] = new BigUint64Array(stamps);
    const own = Number(end - start) / 1e9;
    return { ...found, gpu_seconds: own > 0 && own <= found.seconds ? own : null };
  }

  /** @param {number} links @param {number} passes @param {GPUComputePassDescriptor} [last] */
  async #sent(links, passes, last) {
    const [device, started] = [this.#device, now()];
    for (let left = passes; left > 0; left--) {
      const encoder = record(device, this.#link, links, left === 1 ? last : undefined);
      device.queue.submit([encoder.finish()]);
    }
    const host_seconds = now() - started;
    await this.#read(0, links * passes);
    return { seconds: now() - started, host_seconds };
  }

  /** Runs so many links, and checks that `added` have run. @param {number} links @param {number} added */
  async #read(links, added) {
    const encoder = record(this.#device, this.#link, links);
    encoder.copyBufferToBuffer(this.#word, 0, this.#staging, 0, 4);
    this.#device.queue.submit([encoder.finish()]);
    await this.#staging.mapAsync(GPUMapMode.READ);
    const [found] = new Uint32Array(this.#staging.getMappedRange());
    this.#staging.unmap();
    this.#count = (this.#count + added) % 2 ** 32;
    if (found === this.#count) return;
    throw new DeviceError(
      `A chain of dispatches counted to ${found}, and not to ${this.#count}. So this run has no score.`,
    );
  }
}
