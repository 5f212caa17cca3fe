// The short form of the conformance suite, as in runtime/checks/.

import { DeviceError, describeDevice, relaxed } from "./device.js";
import { unpacked } from "./packing.js";

const CHECKS = "$checks"; // web/pages.py packs the kernel and its checks' names here.
const THREADS = 64;

/**
 * Whether the GPU needs its kernels strict. It throws if even those would be wrong.
 * @param {GPUDevice} device
 * @param {(source: string, given: number[]) => Promise<Uint32Array>} probe Runs one workgroup.
 */
export async function examine(device, probe) {
  /** @type {{source: string, names: string[]}} */
  const checks = await unpacked(CHECKS);

  /** @param {string} source */
  async function failures(source) {
    const [, , finished, failed] = await probe(source, [0, 0, 0, 0]);
    if (finished !== THREADS) return ["every thread runs"];
    return checks.names.filter((_, bit) => (failed >>> bit) & 1);
  }

  const { name, software } = describeDevice(device);
  // A browser does not name its back end, but on Apple's systems that is Metal, with fast math.
  const fastMath = !software && /Macintosh|iPhone|iPad/.test(navigator.userAgent);
  if (!fastMath && !(await failures(relaxed(checks.source))).length) return false;
  const fatal = await failures(checks.source);
  if (!fatal.length) return true;
  throw new DeviceError(
    `This GPU (${name}) is not used, as it gives wrong answers. It fails these checks: ` +
      `${fatal.join("; ")}. Update its driver, or try another browser.`,
  );
}
