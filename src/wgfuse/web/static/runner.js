// Runs a wgfuse `Program` on WebGPU. It knows nothing of what the program is for.

/**
 * @typedef {{file: string, line: number, function: string, text: string}} Location
 * @typedef {{exception: string, message: string, location: Location | null}} FaultSite
 * @typedef {object} Kernel
 * @property {number} stamp
 * @property {number} workgroup_size
 * @property {{writable: boolean}[]} bindings
 * @property {{source: string, requires: string[]}[]} variants
 * @property {FaultSite[]} fault_sites
 * @typedef {{kernel: string, buffers: string[], threads: number}} Dispatch
 * @typedef {object} Program
 * @property {number} version
 * @property {Record<string, Kernel>} kernels
 * @property {Record<string, {words: number, data: string}>} buffers
 * @property {Record<string, Dispatch[]>} stages
 * @typedef {{pipeline: GPUComputePipeline, group: GPUBindGroup, grid: [number, number]}} Step
 */

const FORMAT_VERSION = 1;
const HEADER = { done: 0, progress: 1, fault: 2, stopAt: 3, finished: 6, pause: 7, words: 8 };
/** @type {GPUFeatureName[]} */
const FEATURES = ["subgroups"];
const MAX_GROUPS = 65535;
const MAX_DISPATCHES = 4096;
const SUBMIT_MS = 50;
const MAX_GROWTH = 8;
// For one thread, but `dispatch` is for all of them. It is low, as a page's GPU may be software.
const FUEL = { least: 2 ** 8, first: 2 ** 19, most: 2 ** 30, dispatch: 2 ** 26 };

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

/** A thread of a kernel raised, as its Python would have. */
export class Fault extends Error {
  /** @param {FaultSite} site @param {number} thread @param {number} progress */
  constructor(site, thread, progress) {
    super(site.message);
    this.name = site.exception;
    this.location = site.location;
    this.thread = thread;
    this.progress = progress;
  }
}

/** Opens the GPU, with the largest buffers that it allows, and the features that kernels can use. */
export async function openDevice() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error(
      "This browser does not offer WebGPU here. Try a current Chrome, Edge, Firefox or Safari, " +
        "with the page opened from a file, from localhost or over HTTPS.",
    );
  }
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
}

/**
 * Awaits `work`, and throws any error that WebGPU would only have logged.
 * @template T
 * @param {GPUDevice} device
 * @param {() => Promise<T>} work
 */
async function checked(device, work) {
  device.pushErrorScope("out-of-memory");
  device.pushErrorScope("validation");
  const [outcome] = await Promise.allSettled([work()]);
  const errors = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
  const problem = errors.find(Boolean) ?? (outcome.status === "rejected" && outcome.reason);
  if (problem || outcome.status === "rejected") throw new Error(`The GPU failed: ${problem.message}`);
  return outcome.value;
}

/** Tunes a stage's fuel, and its runs in one submit, as runtime/pace.py does. */
class Pace {
  runs = 1;
  pausing = false;
  #midway = false;
  #most;
  #opening;
  #mostOpening;

  /** @param {number} most @param {number} threads */
  constructor(most, threads) {
    this.#most = most;
    this.fuel = this.#opening = this.#bounded(Math.min(FUEL.dispatch / threads, FUEL.first));
    this.#mostOpening = this.#bounded((FUEL.dispatch / threads) * MAX_GROWTH);
  }

  /** @param {number} fuel */
  #bounded(fuel) {
    return Math.min(Math.max(Math.floor(fuel), FUEL.least), this.#most);
  }

  /** @param {number} runs @param {number} ms @param {boolean} paused @param {boolean} midway */
  update(runs, ms, paused, midway) {
    const wanted = runs * Math.min(SUBMIT_MS / ms, MAX_GROWTH);
    const fuel = paused ? this.#bounded(this.fuel * Math.min(wanted, MAX_GROWTH)) : this.fuel;
    this.runs = Math.max(Math.floor((wanted * this.fuel) / fuel), 1);
    if (!this.#midway) this.#opening = Math.min(fuel, this.#mostOpening);
    this.fuel = midway ? fuel : this.#opening;
    this.pausing = paused;
    this.#midway = midway;
  }
}

export class Runner {
  /** Ticks completed. */
  progress = 0;
  #stalls = 0;
  #paused = false;
  #maxFuel = FUEL.most;
  /** @type {Map<string, GPUBuffer>} */
  #buffers = new Map();
  /** @type {Map<string, Step[]>} */
  #stages = new Map();
  #device;
  #program;

  /** Use `Runner.load`. @param {GPUDevice} device @param {Program} program */
  constructor(device, program) {
    this.#device = device;
    this.#program = program;
  }

  /** @param {GPUDevice} device @param {Program} program */
  static async load(device, program) {
    if (program.version !== FORMAT_VERSION) {
      throw new Error(`This program has format version ${program.version}, not ${FORMAT_VERSION}.`);
    }
    const runner = new Runner(device, program);
    await checked(device, () => runner.#prepare());
    runner.#maxFuel = await Runner.#safeFuel(device);
    return runner;
  }

  /** The most fuel with which no loop is cut short. @param {GPUDevice} device */
  static async #safeFuel(device) {
    const variants = [{ source: PROBE, requires: [] }];
    const probe = new Runner(device, {
      version: FORMAT_VERSION,
      kernels: { probe: { stamp: 1, workgroup_size: 1, bindings: [], variants, fault_sites: [] } },
      buffers: {},
      stages: { probe: [{ kernel: "probe", buffers: [], threads: 1 }] },
    });
    await checked(device, () => probe.#prepare());
    probe.write("status", Uint32Array.of(PROBE_PASSES, 1));
    const steps = probe.#stages.get("probe") ?? [];
    const [passes] = new Uint32Array(await probe.#submit(steps, 1, "status", 1, 1));
    probe.destroy();
    return passes === PROBE_PASSES ? FUEL.most : Math.max(Math.floor(passes / PROBE_MARGIN), 1);
  }

  async #prepare() {
    const { kernels, buffers, stages } = this.#program;
    const sites = Math.max(...Object.values(kernels).map((kernel) => kernel.fault_sites.length));
    const status = { words: HEADER.words + sites, data: "" };
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    for (const [name, { words, data }] of Object.entries({ ...buffers, status })) {
      this.#buffers.set(name, this.#device.createBuffer({ size: 4 * Math.max(words, 1), usage }));
      if (data) this.write(name, Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0)));
    }
    const names = Object.keys(kernels);
    const pipelines = await Promise.all(names.map((name) => this.#compile(kernels[name])));
    for (const [name, dispatches] of Object.entries(stages)) {
      const steps = dispatches.map((each) => this.#step(each, pipelines[names.indexOf(each.kernel)]));
      this.#stages.set(name, steps);
    }
  }

  /** @param {Kernel} kernel */
  #compile(kernel) {
    const device = this.#device;
    const variant = kernel.variants.find((v) => v.requires.every((f) => device.features.has(f)));
    if (!variant) throw new Error("a kernel has no form that this GPU can run.");
    const entries = [{ writable: true }, ...kernel.bindings].map(({ writable }, binding) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: /** @type {const} */ ({ type: writable ? "storage" : "read-only-storage" }),
    }));
    // A browser wants these lines, and wgpu rejects them, so they are not in the source.
    const code = variant.requires.map((feature) => `enable ${feature};`).join("") + variant.source;
    const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
    return device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts }),
      compute: { module: device.createShaderModule({ code }), entryPoint: "main" },
    });
  }

  /** @param {Dispatch} dispatch @param {GPUComputePipeline} pipeline @returns {Step} */
  #step({ kernel, buffers, threads }, pipeline) {
    const entries = ["status", ...buffers].map((name, binding) => ({
      binding,
      resource: { buffer: this.#buffer(name) },
    }));
    const group = this.#device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    const groups = Math.max(Math.ceil(threads / this.#program.kernels[kernel].workgroup_size), 1);
    const height = Math.ceil(groups / MAX_GROUPS);
    return { pipeline, group, grid: [Math.ceil(groups / height), height] };
  }

  /** @param {string} name */
  #buffer(name) {
    const buffer = this.#buffers.get(name);
    if (!buffer) throw new Error(`The program has no buffer named ${name}.`);
    return buffer;
  }

  /** @param {string} name @param {BufferSource} data @param {number} offset In words. */
  write(name, data, offset = 0) {
    this.#device.queue.writeBuffer(this.#buffer(name), 4 * offset, data);
  }

  /** @param {string} name @param {number} offset @param {number} [words] */
  read(name, offset = 0, words) {
    return this.#submit([], 0, name, offset, words);
  }

  /**
   * Runs up to `ticks` more ticks of a stage, many to a submit.
   * @param {string} stage
   * @param {number} ticks
   * @param {() => Promise<boolean>} [betweenSubmits] Gives false to stop early, even in the middle
   *   of a tick. The next call for the same stage goes on from there.
   */
  async run(stage, ticks = 1, betweenSubmits) {
    const steps = this.#stages.get(stage);
    if (!steps) throw new Error(`The program has no stage named ${stage}.`);
    const goal = this.progress + ticks;
    const mayPause = this.#program.stages[stage].filter((each) => each.buffers.includes("scratch"));
    const pace = new Pace(this.#maxFuel, Math.max(1, ...mayPause.map((each) => each.threads)));
    while (this.progress < goal) {
      const [before, resuming] = [this.progress, this.#paused];
      // Nobody knows how many runs a tick that pauses will take, so spare ones are sent.
      const needed = pace.pausing ? Infinity : goal - before;
      const runs = Math.min(pace.runs, needed, Math.ceil(MAX_DISPATCHES / steps.length));
      this.write("status", Uint32Array.of(goal, pace.fuel), HEADER.stopAt);
      const started = performance.now();
      const status = new Uint32Array(await this.#submit(steps, runs, "status", 0));
      const elapsed = performance.now() - started;
      this.#accept(status, runs);
      pace.update(runs, elapsed, resuming || this.progress - before < runs, this.#paused);
      if ((await betweenSubmits?.()) === false || status[HEADER.done]) return;
    }
  }

  /** @param {Uint32Array} status @param {number} runs */
  #accept(status, runs) {
    const stalls = status[HEADER.pause] >>> 16;
    const paused = (status[HEADER.pause] & 0xffff) !== 0;
    const kernel = Object.values(this.#program.kernels).find((k) => k.stamp === status[HEADER.fault]);
    // While the kernel is paused, a lower thread may yet fault.
    if (kernel && !paused) {
      const marks = Array.from(status.subarray(HEADER.words));
      const mark = Math.max(...marks);
      throw new Fault(kernel.fault_sites[marks.indexOf(mark)], ~mark >>> 0, status[HEADER.progress]);
    }
    const counted = status[HEADER.progress] - this.progress + ((stalls - this.#stalls) & 0xffff);
    if ((counted !== runs || status[HEADER.finished]) && !status[HEADER.done]) {
      throw new Error("The GPU did not finish its work, so there is no result.");
    }
    this.progress = status[HEADER.progress];
    this.#stalls = stalls;
    this.#paused = paused;
  }

  /**
   * Runs `steps` `times` over, and then reads part of a buffer.
   * @param {Step[]} steps @param {number} times
   * @param {string} name @param {number} offset @param {number} [words]
   */
  #submit(steps, times, name, offset, words) {
    const device = this.#device;
    const source = this.#buffer(name);
    const size = words === undefined ? source.size - 4 * offset : 4 * words;
    return checked(device, async () => {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let i = 0; i < times; i++) {
        for (const { pipeline, group, grid } of steps) {
          pass.setPipeline(pipeline);
          pass.setBindGroup(0, group);
          pass.dispatchWorkgroups(...grid);
        }
      }
      pass.end();
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      const staging = device.createBuffer({ size, usage });
      encoder.copyBufferToBuffer(source, 4 * offset, staging, 0, size);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ);
      const data = staging.getMappedRange().slice(0);
      staging.destroy();
      return data;
    });
  }

  destroy() {
    for (const buffer of this.#buffers.values()) buffer.destroy();
  }
}
