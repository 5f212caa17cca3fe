// The hub's page of results. What it shows follows from its URL, so any view can be linked to.

import { element, make, show, whole } from "../shared/dom.js";
import { ask, readable } from "../shared/requests.js";
import { scorecard } from "../bench/scorecard.js";
import { addMeasureOptions, quartileChart } from "../bench/quartiles.js";
import { figure } from "../shared/tables.js";

/**
 * @import {Group, Measure} from "../bench/quartiles.js"
 * @typedef {Record<string, any>} Row As in hub/schema.py.
 */

const PAGE = 25;
const TYPING_MS = 200;
const RISING = ["gpu", "dispatch_us"]; // At the first click.

/** @type {{choices: Record<string, string[]>}} */
const { choices } = JSON.parse(element("data").textContent);
const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const fields = /** @type {HTMLInputElement[]} */ ([...form.elements]);
const sorters = /** @type {HTMLButtonElement[]} */ ([...document.querySelectorAll("th button")]);
const view = () => new URLSearchParams(location.search);
let latest = new AbortController();

/** @param {Record<string, string>} changes An empty one is taken out. */
function go(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  const retyped = view().has("q") && next.has("q") && view().get("q") !== next.get("q");
  history[retyped ? "replaceState" : "pushState"](
    null,
    "",
    `results${next.size ? "?" : ""}${next}`,
  );
  return refresh();
}

async function refresh() {
  latest.abort();
  const { signal } = (latest = new AbortController());
  document.body.dataset.phase = "loading";
  const outcomes = await Promise.allSettled([showRows(signal), showDetail(signal)]);
  if (signal.aborted) return;
  const problems = outcomes.flatMap((it) => (it.status === "rejected" ? [it.reason.message] : []));
  show("problem", problems.join("\n"));
  document.body.dataset.phase = problems.length ? "failed" : "ready";
}

/** @param {AbortSignal} signal @returns {Promise<void>} */
async function showRows(signal) {
  const known = [...fields.map((field) => field.name), "sort", "order", "offset"];
  const query = new URLSearchParams([...view()].filter(([key, it]) => it && known.includes(key)));
  /** @type {{total: number, results: Row[]}} */
  const { total, results } = await ask(`api/results?${query}&limit=${PAGE}`, { signal });
  const [offset, sort] = [Number(query.get("offset")), query.get("sort") ?? "time"];
  if (total && offset >= total) {
    const last = view();
    last.set("offset", `${total - 1 - ((total - 1) % PAGE)}`);
    history.replaceState(null, "", `results?${last}`);
    return showRows(signal);
  }
  const rising = query.get("order") === "asc";
  element("rows").replaceChildren(...results.map(rowOf));
  for (const button of sorters) {
    const [cell, sorted] = [/** @type {Element} */ (button.parentNode), button.value === sort];
    cell.ariaSort = sorted ? (rising ? "ascending" : "descending") : null;
    const order = (sorted ? !rising : RISING.includes(button.value)) ? "asc" : "desc";
    button.onclick = () => go({ sort: button.value, order, offset: "" });
  }
  const focused = document.activeElement?.id;
  element("previous").disabled = !offset;
  element("previous").onclick = () => go({ offset: `${Math.max(offset - PAGE, 0) || ""}` });
  element("next").disabled = offset + PAGE >= total;
  element("next").onclick = () => go({ offset: `${offset + PAGE}` });
  if (focused === "next" && element("next").disabled) element("previous").focus();
  if (focused === "previous" && element("previous").disabled) element("next").focus();
  const range = `${whole(offset + 1)} to ${whole(offset + results.length)} of ${whole(total)}`;
  const none = query.size ? "No result matches." : "There are no results yet.";
  show("range", results.length ? range : none);
}

/** @param {Row} row */
function rowOf(row) {
  /** @param {MouseEvent} event */
  const onclick = async (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await go({ id: `${row.id}` });
    element("detail").focus();
  };
  const link = make("a", { href: `results?id=${row.id}`, onclick }, row.gpu);
  const first = make("td", {}, link, " ", make("small", {}, row.software ? "software" : ""));
  const texts = [
    ...[row.backend, browserOf(row), row.os, `${row.protocol}, ${row.size}`],
    ...[figure(row.score), `${figure(row.speedup)}×`, figure(row.dispatch_us), timeOf(row)],
  ];
  const ariaCurrent = view().get("id") === `${row.id}` ? "true" : null;
  return make("tr", { ariaCurrent }, first, ...texts.map((text) => make("td", {}, text)));
}

/** @param {Row} row */
function browserOf(row) {
  return `${row.browser} ${row.browser_version ?? ""}`.trim();
}

/** @param {Row} row */
function timeOf(row) {
  return row.time.slice(0, 16).replace("T", " ");
}

/** @param {AbortSignal} signal */
async function showDetail(signal) {
  const id = view().get("id");
  if (!id || id !== element("detail").dataset.id) element("detail").hidden = true;
  if (!id) return;
  if (!/^[1-9]\d{0,14}$/.test(id)) throw new Error(`There is no result ${id}.`);
  /** @type {Row} */
  const row = await ask(`api/results/${id}`, { signal });
  const facts = [
    ...[`Result ${row.id}`, row.backend, browserOf(row), row.os, row.driver],
    ...[`protocol ${row.protocol}, ${row.size} size`, `wgfuse ${row.wgfuse}`, `${timeOf(row)} UTC`],
  ];
  show("name", row.software ? `${row.gpu} (software)` : row.gpu);
  show("facts", facts.filter(Boolean).join(" · "));
  show("raw", readable(row.timings));
  element("tables").replaceChildren(...scorecard(row.scores));
  element("detail").dataset.id = id;
  element("detail").hidden = false;
}

/** A chart of one set of runs that can be compared. @param {Group[]} groups */
function showSummary(groups) {
  /** @type {Map<string, Group[]>} */
  const sets = new Map();
  const ordered = [...groups].sort((a, b) => b.protocol - a.protocol || +a.software - +b.software);
  for (const it of ordered) {
    const kind = it.software ? "Software adapters" : "GPUs";
    const title = `${kind}: protocol ${it.protocol}, ${it.size} size`;
    sets.set(title, [...(sets.get(title) ?? []), it]);
  }
  const draw = () => {
    const measure = /** @type {Measure} */ (element("measure").value);
    element("quartiles").replaceChildren(
      quartileChart(sets.get(element("set").value) ?? [], measure),
    );
  };
  element("set").append(...[...sets.keys()].map((title) => make("option", {}, title)));
  addMeasureOptions(element("measure"));
  element("set").onchange = element("measure").onchange = draw;
  if (groups.length) draw();
  element("summary").hidden = !groups.length;
}

async function start() {
  document.title = "Results · wgfuse";
  /** @type {{groups: Group[]}} */
  const { groups } = await ask("api/summary").catch(() => ({ groups: [] }));
  choices.protocol = [...new Set(groups.map((group) => `${group.protocol}`))];
  showSummary(groups);
  let typing = 0;
  for (const field of fields) {
    field.append(...(choices[field.name] ?? []).map((text) => make("option", {}, text)));
    field.oninput = () => {
      clearTimeout(typing);
      const changes = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
      typing = setTimeout(go, field.name === "q" ? TYPING_MS : 0, { ...changes, offset: "" });
    };
  }
  form.onsubmit = (event) => event.preventDefault();
  element("close").onclick = () => {
    fields[0].focus();
    go({ id: "" });
  };
  (window.onpopstate = () => {
    for (const field of fields) field.value = view().get(field.name) ?? "";
    refresh();
  })();
}

start();
