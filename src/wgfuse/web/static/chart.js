// Draws a series of numbers as a line.

const MAX_POINTS = 600;

/** @param {number} value */
export function short(value) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(6))) : "not finite";
}

/**
 * Gives a polyline's points in a unit square, and the values at its top and bottom edges.
 * @param {Float32Array} values
 * @param {number} length How many values fill the width.
 */
export function plot(values, length) {
  const stride = Math.ceil(values.length / MAX_POINTS);
  const points = [];
  for (let i = (values.length - 1) % stride; i < values.length; i += stride) {
    if (Number.isFinite(values[i])) points.push([i / Math.max(length - 1, 1), values[i]]);
  }
  const heights = points.map(([, y]) => y);
  const [top, bottom] = [Math.max(...heights), Math.min(...heights)];
  const line = points.map(([x, y]) => `${x},${top > bottom ? (top - y) / (top - bottom) : 0.5}`);
  return { line: line.join(" "), top, bottom };
}
