// Records dispatches and copies, submits them, and reads the results.

/**
 * @typedef {{pipeline: GPUComputePipeline, group: GPUBindGroup, grid: [number, number]}} Launch
 * @typedef {{buffer: GPUBuffer, start: number, size: number}} Bytes
 */

/**
 * One pass, of `launches` so many times over.
 * @param {GPUDevice} device @param {Launch[]} launches @param {number} times
 * @param {GPUComputePassDescriptor} [descriptor]
 */
export function record(device, launches, times, descriptor) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass(descriptor);
  for (let i = 0; i < times; i++) {
    for (const { pipeline, group, grid } of launches) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(grid[0], grid[1]);
    }
  }
  pass.end();
  return encoder;
}

/** @param {GPUDevice} device @param {GPUCommandEncoder} encoder @param {Bytes[]} wanted */
export async function finish(device, encoder, wanted) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const staging = device.createBuffer({ size: wanted.reduce((n, w) => n + w.size, 4), usage });
  let end = 0;
  const spans = wanted.map(({ buffer, start, size }) => {
    encoder.copyBufferToBuffer(buffer, start, staging, end, size);
    return [end, (end += size)];
  });
  device.queue.submit([encoder.finish()]);
  try {
    await staging.mapAsync(GPUMapMode.READ);
    const data = staging.getMappedRange();
    return spans.map(([from, to]) => data.slice(from, to));
  } finally {
    staging.destroy();
  }
}
