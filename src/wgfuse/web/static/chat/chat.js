// The page that `wgfuse.export_model` writes.

import { deviceName, element, make, show, whole } from "../shared/dom.js";
import { addFields } from "../shared/fields.js";
import { loadModel } from "./model.js";
import { DeviceError, openDevice } from "../runner/runner.js";

/**
 * @typedef {object} Page
 * @property {string} name
 * @property {string} system
 * @property {import("../shared/fields.js").Field[]} fields
 * @property {import("./files.js").File} manifest
 * @typedef {"loading" | "ready" | "replying" | "failed"} Phase
 */

const ENDINGS = {
  stop: "",
  cancelled: "Stopped.",
  length: "Cut short by the setting Max tokens.",
  context: "The context is full.",
};

/** @type {Page} */
const page = JSON.parse(element("data").textContent ?? "");
const readFields = addFields(element("settings"), page.fields);
/** @type {import("./prompt.js").Message[]} */
let messages = [];
/** @type {Awaited<ReturnType<typeof loadModel>>} */
let model;
/** @type {GPUDevice | undefined} */
let device;
let stopped = false;

/** @param {Phase} phase */
function enter(phase, problem = "") {
  document.body.dataset.phase = phase;
  element("send").disabled = phase !== "ready";
  element("stop").disabled = phase !== "replying";
  element("clear").disabled = phase === "replying";
  element("retry").hidden = phase !== "failed";
  element("progress").hidden = phase !== "loading";
  show("problem", problem);
}

/** @param {number} bytes */
const megabytes = (bytes) => (bytes < 1e7 ? (bytes / 1e6).toFixed(1) : whole(bytes / 1e6));

async function load() {
  enter("loading");
  show("phase", "Starting");
  try {
    if (location.protocol === "file:") {
      throw new Error(
        "A browser lets no page read the files beside it on a disk. Put this folder on a web host, or run in it: python -m http.server --bind 127.0.0.1",
      );
    }
    device?.destroy();
    device = await openDevice();
    show("gpu", `GPU: ${deviceName(device)}.`);
    model = await loadModel(device, page.manifest, (bytes, total, downloading) => {
      Object.assign(element("progress"), { max: total, value: bytes });
      show(
        "phase",
        `${downloading ? "Downloading" : "Loading"} ${megabytes(bytes)} of ${megabytes(total)} MB`,
      );
    });
    show(
      "kept",
      `This browser ${model.files.kept ? "keeps" : "could not keep"} the model's ${megabytes(model.total)} MB.`,
    );
    element("forget").hidden = false;
    show("phase", "Ready");
    enter("ready");
  } catch (error) {
    show("phase", "");
    enter("failed", /** @type {Error} */ (error).message);
  }
}

/** Keeps the end of the page in view, unless the reader has scrolled away. @param {() => void} change */
function following(change) {
  const atEnd = scrollY + innerHeight > document.documentElement.scrollHeight - 48;
  change();
  if (atEnd) scrollTo(0, document.documentElement.scrollHeight);
}

/** @param {number[]} prompt @param {Record<string, any>} sampling @param {HTMLElement} text */
async function reply(prompt, sampling, text) {
  const { decoder, stopIds, tokenizer, hidden } = model;
  const spell = tokenizer.stream(hidden);
  let [count, started, rate] = [0, 0, ""];
  const ending = await decoder.generate({
    prompt,
    sampling: {
      ...sampling,
      seed: sampling.seed ?? crypto.getRandomValues(new BigUint64Array(1))[0],
    },
    stopIds,
    stopped: () => stopped,
    onPrompt(read) {
      if (!count) started = performance.now();
      show("phase", `Reading ${whole(read)} of ${whole(prompt.length)} tokens`);
    },
    onTokens(ids) {
      count += ids.length;
      following(() =>
        text.append(ids.map((id) => (stopIds.includes(id) ? "" : spell(id))).join("")),
      );
      const speed = (1000 * count) / Math.max(performance.now() - started, 1);
      rate = `${whole(count)} token${count === 1 ? "" : "s"}, ${speed.toFixed(speed < 1 ? 2 : 1)} tokens/s.`;
      show("phase", rate);
    },
  });
  text.append(spell());
  return `${rate} ${ENDINGS[ending]}`.trim();
}

async function send() {
  // A browser lets half a character be typed, and Python does not.
  const [content, system] = ["message", "system"].map((id) =>
    element(id)
      .value.trim()
      .replace(/\p{Cs}/gu, "\ufffd"),
  );
  if (!content || element("send").disabled) return;
  const asked = [...messages, { role: "user", content }];
  const text = make("p", {});
  const turns = [
    make("div", { className: "user" }, make("p", {}, content)),
    make("div", { className: "assistant", ariaBusy: "true" }, text),
  ];
  element("turns").append(...turns);
  element("message").value = "";
  scrollTo(0, document.documentElement.scrollHeight);
  stopped = false;
  enter("replying");
  /** @type {Error | undefined} */
  let failure;
  try {
    const prompt = model.prompter.encode(
      system ? [{ role: "system", content: system }, ...asked] : asked,
    );
    const note = await reply(prompt, readFields(), text);
    following(() => turns[1].append(make("small", {}, note)));
  } catch (error) {
    failure = /** @type {Error} */ (error);
  }
  turns[1].ariaBusy = null;
  if (failure || (stopped && !text.textContent)) {
    for (const turn of turns) turn.remove();
    element("message").value = `${content}\n${element("message").value}`.trim();
  } else messages = [...asked, { role: "assistant", content: text.textContent ?? "" }];
  show("phase", failure instanceof DeviceError ? "" : "Ready");
  enter(failure instanceof DeviceError ? "failed" : "ready", failure?.message);
}

document.title = `${page.name} · wgfuse`;
show("title", page.name);
element("system").value = page.system;
element("send").onclick = send;
element("stop").onclick = () => (stopped = true);
element("retry").onclick = load;
element("clear").onclick = () => {
  messages = [];
  element("turns").replaceChildren();
  if (document.body.dataset.phase === "ready") show("problem", "");
};
element("forget").onclick = async () => {
  await model.files.keepOnly([]);
  show("kept", "The model is no longer stored in this browser.");
  element("forget").hidden = true;
};
element("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
load();
