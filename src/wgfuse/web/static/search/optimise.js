// The page that `wgfuse.export` writes.

import { drawCurves } from "./chart.js";
import { RoomPanel } from "./room_panel.js";
import { deviceName, element, make, saveAs, short, show, whole } from "../shared/dom.js";
import { addFields } from "../shared/fields.js";
import { changed, resized, writeWords } from "./formula.js";
import { toWords, wordsOf } from "../runner/numbers.js";
import { unpacked } from "../runner/packing.js";
import { DeviceError, Fault, Runner, describeDevice, openDevice } from "../runner/runner.js";
import { Search } from "./search.js";
import { TraceView, Tracer } from "./trace.js";

/**
 * @import {Field, Values} from "../shared/fields.js"
 * @import {Program} from "../runner/runner.js"
 * @import {Rules, Space} from "./search.js"
 * @import {SharedProblem} from "../room/wire.js"
 * @typedef {object} Page
 * @property {string} title
 * @property {string} name
 * @property {string} methodName
 * @property {string} python
 * @property {Field[]} fields
 * @property {Rules} rules
 * @property {string | null} hub
 * @property {Omit<SharedProblem, "search" | "bounds">} room Empty if the problem is too large for one.
 * @property {import("./trace.js").Trace | null} trace
 * @property {string} packed `Packed`, as gzipped JSON in base64.
 * @typedef {object} Build
 * @property {{search: Program, trace?: Program}} programs
 * @property {import("./formula.js").Recipe} recipe
 * @typedef {Space & Build & {oneThread: object}} Packed `oneThread` has what is different in the
 *   build that gives each candidate one thread.
 * @typedef {object} Attempt One search, with the settings that it started with.
 * @property {Search} search
 * @property {Runner} runner
 * @property {Tracer} [tracer]
 * @property {Values} values
 * @property {Space} space
 * @property {string} device
 * @property {number} rows Those that a generation scores on each island.
 * @property {number} pauses How often Pause was pressed since it last ran.
 * @property {() => void} [resume]
 * @typedef {"starting" | "ready" | "running" | "paused" | "finished" | "failed"} Phase
 */

const MAX_ROWS = 256;
const MAX_SETTINGS = 500; // Characters.
const DIGITS = { float32: 7, float64: 15 }; // Those of a parameter that mean something.
const DRAW_MS = 100;
const TRACE_MS = 1000;

/** @type {Page} */
const page = JSON.parse(element("data").textContent ?? "");
const { dtype } = page.rules;
const fields = page.fields.filter(({ key, words }) => !words || key !== "seed");
const readFields = addFields(element("settings"), fields);
const exported = readFields();
const view = page.trace && new TraceView(page.trace);
/** @type {Promise<Packed> | undefined} */
let packed;
/** @type {Promise<GPUDevice> | undefined} */
let opening;
let opened = false;
/** @type {Promise<Attempt | undefined> | undefined} The latest attempt. Older ones end at their next check. */
let pending;
/** @type {Attempt | undefined} */
let current;
let outdated = false;
const roomPanel = new RoomPanel(page.hub, page.rules.islands, () => queueMicrotask(reseed));

/** @param {Phase} phase */
function enter(phase, note = "") {
  document.body.dataset.phase = phase;
  show("phase", note || phase[0].toUpperCase() + phase.slice(1));
  element("run").disabled = ["running", "finished", "failed"].includes(phase);
  element("pause").disabled = phase !== "running";
  element("download").disabled = phase !== "paused" && phase !== "finished";
  element("settings").disabled = phase === "running";
}

function draw() {
  const [search, done] = [current?.search, current?.search.generation ?? 0];
  show("score", search && done ? short(search.score) : "–");
  show("generation", search ? `${whole(done)} of ${whole(search.generations)}` : "–");
  show("rate", search?.seconds && done ? whole(search.evaluations / search.seconds) : "–");
  // The axis doubles as the search goes on, as it may end long before its last generation.
  const axisEnd = Math.min(
    search?.generations ?? 1,
    2 ** Math.ceil(Math.log2(Math.max(done, 256))),
  );
  const last = search?.message ? done : axisEnd;
  drawCurves(element("chart"), search ? [search.history] : [], { first: 1, last, log: true });
  element("parameters")
    .querySelectorAll("td:nth-child(2)")
    .forEach((cell, i) => {
      cell.textContent = search && done ? short(search.best.point[i], DIGITS[dtype]) : "–";
    });
  roomPanel.draw();
}

/** @param {Build} build */
function showKernel({ programs }) {
  show("wgsl", programs.search.kernels.evaluate.variants[0].source);
}

async function unpack() {
  /** @type {Packed} */
  const found = await unpacked(page.packed);
  const rows = found.bounds.slice(0, MAX_ROWS).map(([low, high], i) => {
    const [from, to] = [low, high].map((side) => side !== null && short(side, DIGITS[dtype]));
    const range = `${from || "−∞"} to ${to || "∞"}`;
    const texts = [found.names[i] ?? `x[${i}]`, "–", range];
    return make("tr", {}, ...texts.map((text) => make("td", {}, text)));
  });
  element("parameters").replaceChildren(...rows);
  const more = found.bounds.length - MAX_ROWS;
  show("more", more > 0 ? `The downloaded result has the other ${whole(more)}.` : "");
  showKernel(found);
  return found;
}

async function open() {
  const device = await openDevice().catch((error) => {
    opening = undefined;
    throw error;
  });
  opened = true;
  show("gpu", deviceName(device));
  device.lost.then(() => (opening = undefined));
  return device;
}

/** @param {number | bigint | undefined} seed */
function keyOf(seed = 0n) {
  return [BigInt(seed) & 0xffffffffn, BigInt(seed) >> 32n].map(Number);
}

/** Hands a runner the user's own arguments. @param {Runner} runner @param {Values} values */
function writeArguments(runner, values) {
  for (const { key, kind, words = [], dtype: stored = dtype } of page.fields) {
    const numbers = kind === "seed" ? keyOf(values[key]) : [values[key] ?? NaN];
    words.forEach((index, i) => runner.write("inputs", toWords([numbers[i]], stored), index));
  }
}

/**
 * A workgroup to a candidate is many times slower on a software adapter. It can also take more
 * memory, or more threads, than a large population leaves room for.
 * @param {GPUDevice} device @param {Program} program
 */
function suitsWorkgroups(device, { buffers, stages }) {
  const fits = 4 * buffers.scratch.words <= device.limits.maxStorageBufferBindingSize;
  const counted = stages.evolve.every(({ threads }) => threads < 2 ** 31);
  return fits && counted && !describeDevice(device).software;
}

/** @returns {Promise<Attempt>} */
async function prepare() {
  const { names, bounds, oneThread, ...usual } = await (packed ??= unpack());
  const space = { names, bounds };
  const values = readFields();
  const device = await (opening ??= open());
  const [low, high] = keyOf(values.seed);
  const settings = { population: Number(values.population), "seed low": low, "seed high": high };
  const suits = suitsWorkgroups(device, resized(usual.programs.search, usual.recipe, settings));
  /** @type {Build} */
  const build = suits ? usual : changed(usual, oneThread);
  const { programs, recipe } = build;
  showKernel(build);
  const program = resized(programs.search, recipe, settings);
  const runner = await Runner.load(device, program);
  writeWords(runner, recipe.words, settings);
  writeArguments(runner, values);
  let tracer;
  if (programs.trace) {
    const buffers = { ...programs.trace.buffers, inputs: program.buffers.inputs };
    const tracing = await Runner.load(device, { ...programs.trace, buffers });
    writeArguments(tracing, values);
    tracer = new Tracer(tracing, (outcome) => {
      if (outcome instanceof ArrayBuffer) view?.draw(outcome);
      else view?.clear(`The trace failed. ${explain(outcome)}`);
    });
  }
  const generations = Number(values.generations);
  const all = program.buffers.costs.words / wordsOf(dtype);
  const search = new Search(runner, page.rules, generations, all, settings.population, roomPanel);
  const rows = all / page.rules.islands;
  return { search, runner, tracer, values, space, device: deviceName(device), rows, pauses: 0 };
}

/** Other arguments make another problem, but other seeds do not. @param {Attempt} attempt @returns {SharedProblem} */
function problemOf({ values, space }) {
  const edited = fields.filter(({ key, kind, words }) => {
    return words && kind !== "seed" && !Object.is(values[key], exported[key]);
  });
  const settings = edited.map(({ key, label }) => `${label} = ${values[key]}`).join(", ");
  const identity = { ...page.room.identity, settings: settings.slice(0, MAX_SETTINGS) };
  const search = `${page.rules.method} ${values.population} ${values.seed}`;
  return { ...page.room, identity, search, bounds: space.bounds };
}

/** With the page's own seed, a newcomer to a room would only repeat another's search. */
function reseed() {
  const at = fields.findIndex(({ key }) => key === "seed");
  const input = element("settings").querySelectorAll("input")[at];
  const begun = !["starting", "ready"].includes(document.body.dataset.phase ?? "");
  if (begun || input.value !== fields[at].value) return;
  input.value = `${crypto.getRandomValues(new Uint32Array(1))[0]}`;
  reset();
}

/** @param {Attempt | undefined} attempt */
function discard(attempt) {
  attempt?.runner.destroy();
  attempt?.tracer?.destroy();
  attempt?.resume?.();
}

function reset() {
  discard(current);
  current = undefined;
  outdated = false;
  enter("starting", "Compiling");
  show("problem", "");
  view?.clear("It appears when the search runs.");
  draw();
  /** @type {Promise<Attempt | undefined>} */
  const mine = prepare().then(
    (attempt) => {
      if (pending !== mine) return void discard(attempt);
      current = attempt;
      roomPanel.attach(attempt.search, problemOf(attempt));
      draw();
      enter("ready");
      return attempt;
    },
    (error) => void (pending === mine && fail(error)),
  );
  pending = mine;
}

/** A search that has begun is kept, to be downloaded, until the user starts another. */
function change() {
  const { phase } = document.body.dataset;
  if (phase !== "paused" && phase !== "finished") return reset();
  try {
    const values = Object.entries(readFields());
    outdated = values.some(([key, value]) => !Object.is(value, current?.values[key]));
  } catch {
    outdated = true; // Run will say what is wrong.
  }
  enter(phase, outdated ? "Run drops this search, and starts one with these settings." : "");
  if (outdated) element("run").disabled = false;
}

async function run() {
  if (outdated) reset();
  const attempt = await pending;
  if (!attempt || attempt !== current || element("run").disabled) return;
  const { search, tracer } = attempt;
  attempt.pauses = 0;
  enter("running");
  if (attempt.resume) return attempt.resume();
  let [drawn, traced] = [-Infinity, -Infinity];
  const refresh = (always = false) => {
    const now = performance.now();
    if (always || now > drawn + DRAW_MS) {
      drawn = now;
      draw();
    }
    if (!search.generation || (!always && now < traced + TRACE_MS)) return;
    traced = now;
    tracer?.follow(search.best.point);
  };
  try {
    await search.run(async () => {
      // There is nothing to show before the first generation ends, so one press waits for that.
      const held = attempt.pauses > (search.generation ? 0 : 1);
      if (attempt === current) refresh(held);
      if (held && attempt === current) {
        enter("paused");
        await new Promise((resume) => (attempt.resume = () => resume(undefined)));
      }
      if (attempt !== current) throw new Error("It was reset.");
    });
    refresh(true);
    if (!Number.isFinite(search.score)) show("problem", "No candidate had a finite score.");
    const fresh = page.rules.selectionStages.length
      ? " The score is a mean over fresh random streams."
      : "";
    enter("finished", search.outcome.message + fresh);
  } catch (error) {
    if (attempt === current) fail(/** @type {Error} */ (error));
  }
}

function pause() {
  if (!current || current.pauses++ || current.search.generation) return;
  show("phase", "Pausing after the first generation. Press again to pause at once.");
}

function download() {
  const { search, space, values, device } = /** @type {Attempt} */ (current);
  const settings = Object.fromEntries(fields.map(({ key, label }) => [label, `${values[key]}`]));
  const text = search.result(space, BigInt(values.seed ?? 0), {
    device: `${device} in a browser`,
    settings,
  });
  saveAs(`${page.name}-result.json`, text);
}

/** @param {Error} error */
function explain(error) {
  if (!(error instanceof Fault)) return error.message;
  const { name, message, stage, progress, thread, location: place } = error;
  const rows = current?.rows ?? Infinity;
  const island = page.rules.islands > 1 ? `island ${Math.floor(thread / rows)}, ` : "";
  const who = page.rules.selectionStages.includes(stage)
    ? "scoring the finalists"
    : `generation ${progress}, ${island}candidate ${thread % rows}`;
  const text = `${name}: ${message}${stage === "trace" ? "" : ` (${who})`}`;
  if (!place) return text;
  return `${text}\n  File "${place.file}", line ${place.line}, in ${place.function}\n    ${place.text.trim()}`;
}

/** @param {Error} error */
function fail(error) {
  const advice = " Reset starts again. A smaller population asks less of the GPU.";
  show("problem", explain(error) + (error instanceof DeviceError && opened ? advice : ""));
  enter("failed");
}

document.title = `${page.title} · wgfuse`;
show("title", page.title);
show("method", `${page.methodName}, in ${dtype}`);
show("python", page.python);
show(
  "history",
  page.rules.selectionStages.length ? "Best score in each generation" : "Best score so far",
);
element("together").hidden = !page.room.identity;
element("run").onclick = run;
element("pause").onclick = pause;
element("reset").onclick = reset;
element("settings").oninput = change;
element("download").onclick = download;
new ResizeObserver(draw).observe(element("chart"));
reset();
