// The page that `wgfuse.export` writes. All text goes in through `textContent`, never as HTML.

import { plot, short } from "./chart.js";
import { Fault, Runner, openDevice } from "./runner.js";

/**
 * @typedef {object} Page
 * @property {string} name
 * @property {string} method
 * @property {string} python
 * @property {string[]} names
 * @property {[number | null, number | null][]} bounds An open side is null.
 * @property {number} evaluations In each generation.
 * @property {number} generations
 * @property {string[]} closing The stages that follow the last generation, if there is noise.
 * @property {import("./runner.js").Program} program
 * @typedef {"starting" | "ready" | "running" | "paused" | "finished" | "failed"} Phase
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLButtonElement} */ (document.getElementById(id));

/** @param {string} id @param {string} text */
function show(id, text) {
  element(id).textContent = text;
}

/** @type {Page} */
const page = JSON.parse(element("data").textContent ?? "");
const history = new Float32Array(page.generations);
/** @type {Runner | undefined} */
let runner;
/** @type {GPUDevice | undefined} */
let device;
let pausing = false;

/** @param {Phase} phase */
function enter(phase) {
  document.body.dataset.phase = phase;
  show("phase", phase[0].toUpperCase() + phase.slice(1));
  element("run").disabled = phase !== "ready" && phase !== "paused";
  element("pause").disabled = phase !== "running";
  element("reset").disabled = ["starting", "ready", "running"].includes(phase);
}

/** @param {number} done */
function showHistory(done) {
  const { line, top, bottom } = plot(history.subarray(0, done), page.generations);
  element("line").setAttribute("points", line);
  show("top", line ? short(top) : "");
  show("bottom", line ? short(bottom) : "");
  show("generation", `${done.toLocaleString()} of ${page.generations.toLocaleString()}`);
  show("score", done ? short(history[done - 1]) : "–");
}

/** @param {Float32Array | undefined} x */
function showParameters(x) {
  const rows = page.bounds.map(([low, high], i) => {
    const row = document.createElement("tr");
    const range = `${low === null ? "−∞" : short(low)} to ${high === null ? "∞" : short(high)}`;
    for (const text of [page.names[i], x ? short(x[i]) : "–", range]) {
      row.insertCell().textContent = text;
    }
    return row;
  });
  element("parameters").replaceChildren(...rows);
}

async function reset() {
  enter("starting");
  show("problem", "");
  show("rate", "–");
  showHistory(0);
  showParameters(undefined);
  runner?.destroy();
  if (!device) {
    device = await openDevice();
    device.lost.then(() => (device = undefined));
  }
  const { vendor, architecture, description } = device.adapterInfo ?? {};
  show("gpu", description || [vendor, architecture].join(" ").trim() || "unnamed");
  runner = await Runner.load(device, page.program);
  enter("ready");
}

async function run() {
  const active = /** @type {Runner} */ (runner);
  const [first, started] = [active.progress, performance.now()];
  let seen = first;
  pausing = false;
  enter("running");
  await active.run("evolve", page.generations - first, async () => {
    if (active.progress === seen) return !pausing;
    history.set(new Float32Array(await active.read("history", seen, active.progress - seen)), seen);
    seen = active.progress;
    const rate = ((seen - first) * page.evaluations * 1000) / Math.max(performance.now() - started, 1);
    show("rate", Math.round(rate).toLocaleString());
    showHistory(seen);
    return !pausing;
  });
  if (active.progress < page.generations) return enter("paused");
  for (const stage of page.closing) await active.run(stage);
  const answer = page.closing.length ? ["winner", "cost"] : ["champion", "record"];
  const [cost] = new Float32Array(await active.read(answer[1]));
  if (!Number.isFinite(cost)) throw new Error("No candidate had a finite score.");
  show("score", short(cost));
  showParameters(new Float32Array(await active.read(answer[0])));
  enter("finished");
}

/** @param {Error} error */
function fail(error) {
  let text = error.message;
  if (error instanceof Fault) {
    text = `${error.name}: ${text} (generation ${error.progress}, candidate ${error.thread})`;
    const place = error.location;
    if (place) text += `\nLine ${place.line}, in ${place.function}:\n    ${place.text.trim()}`;
  }
  show("problem", text);
  enter("failed");
}

document.title = `${page.name} · wgfuse`;
show("name", page.name);
show("method", page.method);
show("python", page.python);
show("wgsl", page.program.kernels.evaluate.variants[0].source);
element("run").onclick = () => run().catch(fail);
element("pause").onclick = () => (pausing = true);
element("reset").onclick = () => reset().catch(fail);
reset().catch(fail);
