// Opens the GPU, compiles for it, and turns its failures into errors.

/**
 * @import {Habits} from "./pace.js"
 * @import {Kernel} from "./runner.js"
 * @typedef {object} Known What all runners on a device share.
 * @property {string} [lost]
 * @property {Promise<Habits>} [habits]
 * @property {Map<string, Promise<GPUComputePipeline>>} pipelines
 */

/** @type {GPUFeatureName[]} */
const FEATURES = ["subgroups"];
const MAX_PIPELINES = 256;

/** The GPU is missing, lost or too small, or it did not finish its work. */
export class DeviceError extends Error {
  name = "DeviceError";
}

/**
 * Opens the GPU, with the largest buffers that it allows, and the features that kernels can use.
 * @param {GPUFeatureName[]} features It takes these too, where they are offered.
 */
export async function openDevice(features = []) {
  const ask = () => navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  let adapter = await ask();
  // A browser that has only just started may have none at first.
  for (let tries = 1; navigator.gpu && !adapter && tries < 4; tries++) {
    await new Promise((done) => setTimeout(done, 100 * tries));
    adapter = await ask();
  }
  if (!adapter) {
    let advice = "Try a current Chrome, Edge, Firefox or Safari.";
    if (!isSecureContext) advice = "Open the page over HTTPS, or from localhost.";
    else if (navigator.gpu) advice = "Turn on its graphics acceleration, or restart it.";
    throw new DeviceError(`This browser does not offer WebGPU here. ${advice}`);
  }
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({
    requiredFeatures: [...FEATURES, ...features].filter((feature) => adapter.features.has(feature)),
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
}

/**
 * As much as the browser tells of a GPU. A `software` one is really the CPU.
 * @param {GPUDevice} device
 */
export function describeDevice(device) {
  const { vendor, architecture, description, isFallbackAdapter } = device.adapterInfo ?? {};
  const name = description || [vendor, architecture].join(" ").trim() || "Not named by the browser";
  const software = isFallbackAdapter || /swiftshader|llvmpipe|basic render/i.test(name);
  return { name, software };
}

/** @type {WeakMap<GPUDevice, Known>} */
const devices = new WeakMap();

/** @param {GPUDevice} device */
export function known(device) {
  /** @type {Known} */
  const found = devices.get(device) ?? { pipelines: new Map() };
  if (!devices.has(device)) device.lost.then(({ message }) => (found.lost = message));
  devices.set(device, found);
  return found;
}

/**
 * Awaits `work`, and throws any error that WebGPU would only have logged. The scopes close before
 * anything is awaited, so that runners can share a device.
 * @template T
 * @param {GPUDevice} device
 * @param {() => Promise<T>} work
 */
export async function checked(device, work) {
  device.pushErrorScope("out-of-memory");
  device.pushErrorScope("validation");
  const pending = /** @type {const} */ ([work(), device.popErrorScope(), device.popErrorScope()]);
  const [outcome, ...scopes] = await Promise.allSettled(pending);
  const [invalid, full] = scopes.map((scope) => scope.status === "fulfilled" && scope.value);
  if (full) throw new DeviceError("The GPU does not have enough free memory for this.");
  const failure = outcome.status === "rejected" && outcome.reason;
  // A read fails first, and the news of the loss comes a moment later.
  if (failure) await Promise.race([device.lost, new Promise((done) => setTimeout(done, 100))]);
  const { lost } = known(device);
  if (lost !== undefined) {
    throw new DeviceError(
      `The GPU was lost${lost && ` (${lost.trim()})`}. Its driver may have been restarted, or ` +
        "have run out of memory.",
    );
  }
  if (outcome.status === "fulfilled" && !invalid) return outcome.value;
  throw new DeviceError(`The GPU failed: ${(invalid || failure).message}`);
}

/** Strict WGSL with its fences turned off, as in core/tuning.py. @param {string} source */
export function relaxed(source) {
  return source.replace("const wg_strict = true;", "const wg_strict = false;");
}

/** @param {GPUDevice} device @param {string} name @param {Kernel} kernel */
export function compile(device, name, kernel, strict = true) {
  const variant = kernel.variants.find((v) => v.requires.every((f) => device.features.has(f)));
  if (!variant) throw new DeviceError(`The kernel ${name} has no form that this GPU can run.`);
  // A browser needs these lines, which the source omits as wgpu rejects them.
  const enables = variant.requires.map((feature) => `enable ${feature};`).join("");
  const code = enables + (strict ? variant.source : relaxed(variant.source));
  const entries = [{ writable: true }, ...kernel.bindings].map(({ writable }, binding) => ({
    binding,
    visibility: GPUShaderStage.COMPUTE,
    buffer: /** @type {const} */ ({ type: writable ? "storage" : "read-only-storage" }),
  }));
  const { pipelines } = known(device);
  const create = () => {
    const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
    return device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts }),
      compute: { module: device.createShaderModule({ code }), entryPoint: "main" },
    });
  };
  const pipeline = pipelines.get(code) ?? checked(device, create);
  if (pipelines.size >= MAX_PIPELINES) pipelines.clear();
  pipelines.set(code, pipeline);
  return pipeline;
}
