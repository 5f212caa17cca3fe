// The benchmark's page. On a hub, the user may publish a run. For `wgfuse bench --browser`, it
// starts by itself, and reports to the terminal that serves it.

import { deviceName, element, make, saveAs, show } from "../shared/dom.js";
import { measure } from "./measure.js";
import { ask, post, readable } from "../shared/requests.js";
import { describeDevice, openDevice } from "../runner/runner.js";
import { scorecard } from "./scorecard.js";
import { scoresOf } from "./scores.js";
import { addMeasureOptions, quartileChart } from "./quartiles.js";
import { counted, figure } from "../shared/tables.js";
import { describePlatform } from "./platform.js";

/**
 * @import {Suite} from "./measure.js"
 * @import {Scores} from "./scores.js"
 * @import {Group, Measure} from "./quartiles.js"
 */

/** @type {{terminal?: {size: string}}} */
const { terminal } = JSON.parse(element("data").textContent);
let stopper = new AbortController();

/** @param {"ready" | "running" | "finished" | "failed"} phase */
function enter(phase, text = "", problem = "") {
  const busy = phase === "running";
  const focused = ["run", "stop"].includes(document.activeElement?.id ?? "");
  document.body.dataset.phase = phase;
  element("run").disabled = element("size").disabled = busy || !!terminal;
  element("stop").disabled = element("progress").hidden = !busy;
  if (focused) element(busy ? "stop" : "run").focus({ preventScroll: true });
  show("phase", text);
  show("problem", problem);
}

async function run() {
  const { signal } = (stopper = new AbortController());
  for (const id of ["compared", "outcome", "consent"]) element(id).hidden = true;
  for (const id of ["score", "speedup", "dispatch"]) show(id, "–");
  element("progress").removeAttribute("value");
  enter("running", "Fetching the programs");
  /** @type {GPUDevice | undefined} */
  let device;
  try {
    device = await openDevice(["timestamp-query"]);
    show("gpu", deviceName(device));
    const [platform, size] = [describePlatform(device), element("size").value];
    /** @type {Suite} */
    const suite = await ask(`suites/${size}/${platform.software ? "software" : "gpu"}`, { signal });
    const timings = await measure(device, suite, signal, (text, share) => {
      show("phase", text);
      element("progress").setAttribute("value", `${share}`);
    });
    const [report, scores] = [
      { ...suite.head, device: platform, timings },
      scoresOf(timings, suite),
    ];
    present(report, scores);
    if (terminal) await post("report", JSON.stringify(report));
    else await offerToPublish(readable(report), suite, platform.software, scores);
    enter("finished", terminal ? "The terminal has the result. You can close this tab." : "Done");
  } catch (error) {
    const problem = signal.aborted ? "The run was stopped." : /** @type {Error} */ (error).message;
    if (terminal) await post("report", JSON.stringify({ problem })).catch(() => {});
    if (signal.aborted) enter("ready", "Stopped");
    else enter("failed", "", problem);
  } finally {
    device?.destroy();
  }
}

/** @param {{timings: import("./measure.js").Timings}} report @param {Scores} scores */
function present(report, scores) {
  const { timer_seconds, discarded_rounds, overhead } = report.timings;
  show("score", figure(scores.score.median));
  show("speedup", `${figure(scores.speedup.median)}×`);
  show("dispatch", `${figure(scores.overhead.submits_us?.median ?? NaN)} µs`);
  element("tables").replaceChildren(...scorecard(scores));
  const [rounds, step] = [overhead.single.seconds.length, figure(1000 * timer_seconds, 1)];
  const unseen = ` The tab was hidden in ${counted(discarded_rounds, "other")}, which did not count.`;
  const clock = `Each figure is from ${rounds} rounds, by a clock with steps of ${step} ms.`;
  show("conditions", discarded_rounds ? clock + unseen : clock);
  element("download").onclick = () => saveAs("wgfuse-bench.json", readable({ ...report, scores }));
  element("outcome").hidden = false;
}

/** @param {string} payload @param {Suite} suite @param {boolean} software @param {Scores} scores */
async function offerToPublish(payload, { head }, software, scores) {
  const own = { ...scores, dispatch_us: scores.overhead.submits_us };
  const compare = async () => {
    const kind = `${head.size} runs on ${software ? "software adapters" : "GPUs"}`;
    /** @type {{groups: Group[]} | null} */
    const summary = await ask("api/summary").catch(() => null);
    const groups = (summary?.groups ?? []).filter((it) => {
      return it.protocol === head.protocol && it.size === head.size && it.software === software;
    });
    const words = groups.length ? `Medians and quartiles of ${kind}` : `There are no ${kind} yet.`;
    show("among", summary ? words : "The other results could not be fetched.");
    const draw = (element("measure").onchange = () => {
      const chosen = /** @type {Measure} */ (element("measure").value);
      element("quartiles").replaceChildren(quartileChart(groups, chosen, own[chosen]?.median));
    });
    draw();
  };
  await compare();
  show("payload", payload);
  show("published", "Nothing has been sent.");
  element("publish").disabled = element("compared").hidden = element("consent").hidden = false;
  element("publish").onclick = async () => {
    element("publish").disabled = true;
    try {
      const { id } = await post("api/results", payload);
      const link = make("a", { href: `results?id=${id}` }, "See it among the results");
      element("published").replaceChildren("Published. ", link);
      link.focus();
      await compare();
    } catch (error) {
      show("published", `It was not published. ${/** @type {Error} */ (error).message}`);
      element("publish").disabled = false;
    }
  };
}

async function start() {
  document.title = "Benchmark this device · wgfuse";
  addMeasureOptions(element("measure"));
  element("run").onclick = run;
  element("stop").onclick = () => stopper.abort();
  if (terminal) {
    element("size").value = terminal.size;
    return run();
  }
  try {
    const device = await openDevice();
    show("gpu", deviceName(device));
    if (describeDevice(device).software) element("size").value = "quick";
    device.destroy();
    enter("ready");
  } catch (error) {
    enter("failed", "", /** @type {Error} */ (error).message);
  }
}

start();
