// Runs a wgfuse `Program` on WebGPU. It knows nothing of what it runs.
// Sizes and offsets count 32-bit words.

import { DeviceError, checked, compile, describeDevice, known, openDevice } from "./device.js";
import { finish, record } from "./commands.js";
import { examine } from "./conformance.js";
import { fromWords, toWords, wordsOf } from "./numbers.js";
import { FUEL, Pace, SUBMIT_MS } from "./pace.js";
import { fromBase64 } from "./packing.js";

export { DeviceError, describeDevice, fromBase64, fromWords, openDevice, toWords, wordsOf };

/**
 * @import {Launch} from "./commands.js"
 * @typedef {{file: string, line: number, function: string, text: string}} Location
 * @typedef {{exception: string, message: string, location: Location | null}} FaultSite
 * @typedef {object} Kernel
 * @property {number} stamp
 * @property {number} workgroup_size
 * @property {{writable: boolean}[]} bindings
 * @property {{source: string, requires: string[]}[]} variants
 * @property {FaultSite[]} fault_sites
 * @typedef {{kernel: string, buffers: string[], threads: number}} Dispatch
 * @typedef {object} Program What Python's `Program.to_json()` gives.
 * @property {string} format
 * @property {number} version
 * @property {Record<string, Kernel>} kernels
 * @property {Record<string, {words: number, data: string}>} buffers
 * @property {Record<string, Dispatch[]>} stages
 * @typedef {string | [name: string, offset: number, words?: number]} Window A buffer, or a part.
 * @typedef {object} RunOptions
 * @property {Window[]} [fetch] These come back with each submit, at no further wait.
 * @property {(fetched: ArrayBuffer[]) => unknown} [onSubmit] It is awaited some 20 times a second.
 *   `false` ends the run, even in the middle of a tick. The stage's next run goes on from there.
 * @typedef {Launch & {tag: number}} Step The tag is what its kernel writes when it pauses.
 */

const FORMAT = { format: "wgfuse-program", version: 2 };
const READABLE_VERSIONS = [1, FORMAT.version]; // Version 1's kernels can do without fuel.
const HEADER = { done: 0, progress: 1, fault: 2, stopAt: 3, finished: 6, pause: 7, words: 8 };
const MAX_GROUPS = 65535;
const MAX_DISPATCHES = 4096;
const MAX_TICKS = 2 ** 31 - 1;

// Counts the passes that a driver lets a thread make, as in runtime/loop_limit.py.
const PROBE_PASSES = 2 ** 17;
const PROBE_MARGIN = 32;
const PROBE = `
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1)
fn main() {
    var passes = 0u;
    for (var noise = words[1]; passes < words[0] && noise != 0; noise *= 3) {
        passes++;
    }
    words[1] = passes;
}`;

/** A thread of a kernel raised, as its Python would have. `name` is that of the exception. */
export class Fault extends Error {
  /** @param {FaultSite} site @param {string} stage @param {number} thread @param {number} progress */
  constructor(site, stage, thread, progress) {
    super(site.message);
    this.name = site.exception;
    this.location = site.location;
    this.stage = stage;
    this.thread = thread;
    this.progress = progress;
  }
}

/** One program's buffers on one device. */
export class Runner {
  /** Ticks completed. */
  progress = 0;
  /** Whether a kernel has halted the program. */
  done = false;
  #stalls = 0;
  #paused = 0;
  #running = false;
  /** A stage, and its runs that nothing has waited for. */
  #sent = { stage: "", runs: 0 };
  #habits = { fuel: FUEL.most, submitMs: SUBMIT_MS.least, strict: true };
  /** @type {Map<string, GPUBuffer>} */
  #buffers = new Map();
  /** @type {Map<string, GPUComputePipeline>} */
  #pipelines = new Map();
  /** @type {Map<string, Step[]>} */
  #steps = new Map();
  /** @type {Map<string, Pace>} */
  #paces = new Map();
  #device;
  #program;

  /** Use `Runner.load`. @param {GPUDevice} device @param {Program} program */
  constructor(device, program) {
    this.#device = device;
    this.#program = program;
  }

  /** Compiles the kernels, and makes the buffers. @param {GPUDevice} device @param {Program} program */
  static async load(device, program) {
    if (program?.format !== FORMAT.format) throw new TypeError("This is not a wgfuse program.");
    if (!READABLE_VERSIONS.includes(program.version)) {
      throw new TypeError(
        `This program has format version ${program.version}, and this runner.js reads up to ` +
          `version ${FORMAT.version}. Use the runner.js of the wgfuse that made the program.`,
      );
    }
    const runner = new Runner(device, program);
    try {
      runner.#habits = await (known(device).habits ??= Runner.#examine(device));
      await runner.#prepare();
    } catch (error) {
      runner.destroy();
      throw error;
    }
    return runner;
  }

  /** Checks the driver, and finds the fuel with which no loop is cut short. @param {GPUDevice} device */
  static async #examine(device) {
    const strict = await examine(
      device,
      async (...job) => (await Runner.#probe(device, ...job)).words,
    );
    const { words, wait } = await Runner.#probe(device, PROBE, [PROBE_PASSES, 1], 2);
    const passes = words[1];
    return {
      fuel: passes === PROBE_PASSES ? FUEL.most : Math.max(Math.floor(passes / PROBE_MARGIN), 1),
      submitMs: Math.min(Math.max(SUBMIT_MS.waits * wait, SUBMIT_MS.least), SUBMIT_MS.most),
      strict,
    };
  }

  /**
   * Runs one workgroup. Gives its buffer's words, and the least time of `reads` further reads.
   * @param {GPUDevice} device @param {string} source @param {number[]} given
   */
  static async #probe(device, source, given, reads = 0) {
    const variants = [{ source, requires: [] }];
    const probe = new Runner(device, {
      ...FORMAT,
      kernels: { probe: { stamp: 1, workgroup_size: 1, bindings: [], variants, fault_sites: [] } },
      buffers: {},
      stages: { probe: [{ kernel: "probe", buffers: [], threads: 1 }] },
    });
    await probe.#prepare();
    probe.write("status", Uint32Array.from(given));
    const [words] = await probe.#submit(probe.#stage("probe"), 1, ["status"]);
    let wait = Infinity;
    for (let i = 0; i < reads; i++) {
      const started = performance.now();
      await probe.read("status");
      wait = Math.min(wait, performance.now() - started);
    }
    probe.destroy();
    return { words: new Uint32Array(words), wait };
  }

  async #prepare() {
    const { kernels, buffers, stages } = this.#program;
    const sites = Math.max(...Object.values(kernels).map((kernel) => kernel.fault_sites.length));
    const entries = Object.entries({
      ...buffers,
      status: { words: HEADER.words + sites, data: "" },
    });
    for (const [name, { words }] of entries) this.#checkSize(name, words);
    await checked(this.#device, async () => {
      for (const [name, { words }] of entries) this.#buffers.set(name, this.#allocate(words));
    });
    for (const [name, { data }] of entries) if (data) this.write(name, fromBase64(data));
    const compiling = Object.entries(kernels).map(async ([name, kernel]) => {
      this.#pipelines.set(name, await compile(this.#device, name, kernel, this.#habits.strict));
    });
    await Promise.all(compiling);
    await checked(this.#device, async () => Object.keys(stages).map((name) => this.#stage(name)));
  }

  /** @param {string} name @param {number} words */
  #checkSize(name, words) {
    const most = this.#device.limits.maxStorageBufferBindingSize;
    if (4 * words <= most) return;
    const [size, limit] = [4 * words, most].map((bytes) => Math.ceil(bytes / 2 ** 20));
    throw new DeviceError(
      `This needs ${size} MiB for its ${name}, and the GPU allows ${limit} MiB.`,
    );
  }

  /** @param {number} words */
  #allocate(words) {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    return this.#device.createBuffer({ size: 4 * Math.max(words, 1), usage });
  }

  /** @param {string} name */
  #stage(name) {
    const { stages } = this.#program;
    if (!Object.hasOwn(stages, name))
      throw new RangeError(`The program has no stage named ${name}.`);
    const steps = this.#steps.get(name) ?? stages[name].map((each) => this.#step(each));
    this.#steps.set(name, steps);
    return steps;
  }

  /** @param {Dispatch} dispatch @returns {Step} */
  #step({ kernel, buffers, threads }) {
    const pipeline = /** @type {GPUComputePipeline} */ (this.#pipelines.get(kernel));
    const entries = ["status", ...buffers].map((name, binding) => ({
      binding,
      resource: { buffer: this.#window(name).buffer },
    }));
    const group = this.#device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    const { workgroup_size, stamp } = this.#program.kernels[kernel];
    const groups = Math.max(Math.ceil(threads / workgroup_size), 1);
    const height = Math.ceil(groups / MAX_GROUPS);
    return { pipeline, group, grid: [Math.ceil(groups / height), height], tag: stamp & 0xffff };
  }

  /** In bytes. @param {Window} wanted */
  #window(wanted) {
    const [name, offset, words] = typeof wanted === "string" ? [wanted, 0] : wanted;
    const buffer = this.#buffers.get(name);
    if (!buffer) throw new RangeError(`This runner has no buffer named ${name}.`);
    const [size, count] = [buffer.size / 4, words ?? buffer.size / 4 - offset];
    if (![offset, count].every((n) => Number.isInteger(n) && n >= 0) || offset + count > size) {
      throw new RangeError(
        `The buffer ${name} has ${size} words, and not ${count} from ${offset}.`,
      );
    }
    return { buffer, start: 4 * offset, size: 4 * count };
  }

  /** Whether a tick has begun and not ended. */
  get midway() {
    return this.#paused !== 0;
  }

  /** @param {string} name @param {BufferSource} data @param {number} offset */
  write(name, data, offset = 0) {
    const { buffer, start } = this.#window([name, offset, data.byteLength / 4]);
    this.#device.queue.writeBuffer(buffer, start, data);
  }

  /** @param {string} name @param {number} offset @param {number} [words] By default, the rest. */
  async read(name, offset = 0, words) {
    return (await this.#submit([], 0, [[name, offset, words]]))[0];
  }

  /** Makes buffers at least so long. They keep what they hold. @param {Record<string, number>} sizes */
  async grow(sizes) {
    const device = this.#device;
    for (const [name, words] of Object.entries(sizes)) {
      const old = this.#window(name);
      if (4 * words <= old.size) continue;
      this.#checkSize(name, words);
      const buffer = await checked(device, async () => this.#allocate(words));
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(old.buffer, 0, buffer, 0, old.size);
      device.queue.submit([encoder.finish()]);
      old.buffer.destroy();
      this.#buffers.set(name, buffer);
      this.#steps.clear();
    }
  }

  /**
   * Forgets a halt, a fault or an unfinished tick, and sets the count of ticks.
   * @param {number} progress
   */
  reset(progress = 0) {
    const status = new Uint32Array(this.#window("status").size / 4);
    status[HEADER.progress] = this.progress = progress;
    this.write("status", status);
    this.#paused = this.#stalls = this.#sent.runs = 0;
    this.done = false;
  }

  /**
   * Queues runs of a stage in one pass, at full fuel, for timing. `wait` must follow. Nothing paces
   * them, so the caller must know that they are short.
   * @param {string} stage @param {number} runs
   */
  send(stage, runs) {
    const steps = this.#stage(stage);
    if (!this.#sent.runs)
      this.write("status", Uint32Array.of(MAX_TICKS, this.#habits.fuel), HEADER.stopAt);
    this.#device.queue.submit([record(this.#device, steps, runs).finish()]);
    this.#sent = { stage, runs: this.#sent.runs + runs };
  }

  /** For all that `send` has queued. It throws as `run` does. */
  async wait() {
    const { stage, runs } = this.#sent;
    this.#sent.runs = 0;
    this.#accept(new Uint32Array(await this.read("status")), stage, runs);
  }

  /**
   * Runs up to `ticks` more ticks of a stage, many to a submit, and gives what it last fetched.
   * @param {string} stage @param {number} ticks @param {RunOptions} options
   */
  async run(stage, ticks = 1, options = {}) {
    if (this.#running) throw new Error("This runner is running. Await that first.");
    if (!(ticks >= 1) || ticks % 1) throw new RangeError(`It cannot run ${ticks} ticks.`);
    this.#running = true;
    try {
      return await this.#run(stage, Math.min(this.progress + ticks, MAX_TICKS), options);
    } finally {
      this.#running = false;
    }
  }

  /** @param {string} stage @param {number} goal @param {RunOptions} options */
  async #run(stage, goal, { fetch = [], onSubmit }) {
    const { length } = this.#stage(stage);
    const mayPause = this.#program.stages[stage].filter((each) => each.buffers.includes("scratch"));
    const threads = Math.max(1, ...mayPause.map((each) => each.threads));
    const pace = this.#paces.get(stage) ?? new Pace(this.#habits, threads);
    this.#paces.set(stage, pace);
    for (let resumed = 0; ; ) {
      const [before, resuming] = [this.progress, this.midway];
      let [steps, stopAt] = [this.#stage(stage), goal];
      const first = resuming ? steps.findIndex((step) => step.tag === this.#paused) : 0;
      if (first < 0)
        throw new Error("Another stage is in the middle of a tick. Run that, or reset.");
      // A tick that pauses takes an unknown number of runs, so spare ones are sent.
      const needed = pace.pausing ? Infinity : goal - before;
      let runs = Math.min(pace.runs, needed, Math.ceil(MAX_DISPATCHES / length));
      if (pace.pausing && length > 1) {
        // What comes before a paused kernel would do nothing, but on a software adapter that takes
        // as long as its work. So it is left out, and the tick is ended by itself.
        runs = resuming ? Math.min(runs, resumed + 1) : 1;
        [steps, stopAt, resumed] = [steps.slice(first), before + 1, resuming ? resumed + runs : 0];
      }
      this.write("status", Uint32Array.of(stopAt, pace.fuel), HEADER.stopAt);
      const started = performance.now();
      const [status, ...fetched] = await this.#submit(steps, runs, ["status", ...fetch]);
      const elapsed = performance.now() - started;
      this.#accept(new Uint32Array(status), stage, runs);
      pace.update(runs, elapsed, resuming || this.progress - before < runs, this.midway);
      if ((await onSubmit?.(fetched)) === false || this.done || this.progress >= goal)
        return fetched;
    }
  }

  /**
   * Each run leaves a count, so a stale read-back cannot pass for a fresh one.
   * @param {Uint32Array} status @param {string} stage @param {number} runs
   */
  #accept(status, stage, runs) {
    const [stalls, paused] = [status[HEADER.pause] >>> 16, status[HEADER.pause] & 0xffff];
    const progress = status[HEADER.progress];
    const kernel = Object.values(this.#program.kernels).find(
      (k) => k.stamp === status[HEADER.fault],
    );
    // While the kernel is paused, a lower thread may yet fault.
    if (kernel && !paused) {
      const marks = status.subarray(HEADER.words);
      const mark = Math.max(...marks);
      throw new Fault(kernel.fault_sites[marks.indexOf(mark)], stage, ~mark >>> 0, progress);
    }
    const counted = progress - this.progress + ((stalls - this.#stalls) & 0xffff);
    this.done = status[HEADER.done] !== 0;
    if ((counted !== runs || status[HEADER.finished]) && !this.done) {
      throw new DeviceError("The GPU did not finish its work, so there is no result.");
    }
    [this.progress, this.#stalls, this.#paused] = [progress, stalls, paused];
  }

  /**
   * Runs `steps` `times` over, and then reads.
   * @param {Step[]} steps @param {number} times @param {Window[]} wanted
   */
  #submit(steps, times, wanted) {
    const device = this.#device;
    const windows = wanted.map((each) => this.#window(each));
    return checked(device, async () => finish(device, record(device, steps, times), windows));
  }

  /** Frees its buffers. */
  destroy() {
    for (const buffer of this.#buffers.values()) buffer.destroy();
    this.#buffers.clear();
    this.#steps.clear();
  }
}
