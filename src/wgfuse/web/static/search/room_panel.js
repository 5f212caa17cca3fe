// The part of a search's page that opens a room or joins one, and shows who is there.

import { element, show, whole } from "../shared/dom.js";
import { IslandsView } from "./islands.js";
import { Mesh } from "../room/mesh.js";
import { codeIn, secret } from "../room/relay.js";

/**
 * @import {Island} from "./islands.js"
 * @import {Neighbour} from "../room/mesh.js"
 * @import {Room} from "../room/relay.js"
 * @import {Search} from "./search.js"
 * @import {SharedProblem} from "../room/wire.js"
 */

const DRAW_MS = 250;
const MAX_SHOWN = { own: 16, gone: 8 };

/** The room that a link names, or a new one if given a hub's URL. @param {string} typed @returns {Room} */
function roomAt(typed) {
  const url = URL.canParse(typed.trim()) ? new URL(typed.trim()) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol))
    throw new RangeError("Give a hub's address or a room's link, with https:// or http://.");
  if (url.hash && !codeIn(url.hash))
    throw new RangeError("A room's link ends in # and a code of 32 hex digits.");
  const path = url.pathname.replace(
    /(\/(room|results|bench|docs|(demos|pages)\/[\w-]+))?\/*$/,
    "/",
  );
  return { hub: url.origin + path, code: codeIn(url.hash) || secret() };
}

/** @param {Neighbour} neighbour @returns {Island} */
function islandOf({ id, peer, disconnection, scored, claim, migrants }) {
  // A newer claim beside an older score would make an honest peer look like a liar.
  const row = { key: id, name: `Peer ${id.slice(0, 4)}`, claim, ...scored, migrants };
  if (peer?.agent) {
    const repeats = peer.sameSearch ? ". It has this seed, and only repeats this search" : "";
    const note = `In ${peer.agent}, at generation ${whole(peer.generation)}${repeats}.`;
    return { ...row, note, trouble: peer.sameSearch };
  }
  // The cause of a failure stays on show while the connection is tried again.
  if (disconnection && (disconnection.trouble || !peer))
    return { ...row, note: `It ${disconnection.text}.`, trouble: disconnection.trouble };
  return { ...row, note: "Connecting." };
}

export class RoomPanel {
  /** @type {Room | undefined} */
  #room;
  /** @type {Mesh | undefined} */
  #mesh;
  /** @type {SharedProblem | undefined} */
  #problem;
  /** @type {Search | undefined} */
  #search;
  #view = new IslandsView();
  #count;

  /**
   * @param {string | null} hub The hub to suggest. @param {number} count The tab's own islands.
   * @param {() => void} onJoining Called before it joins a room that others may be in.
   */
  constructor(hub, count, onJoining) {
    const served = document.querySelector("meta[name=wgfuse-hub]")?.getAttribute("content");
    const [place, home] = [element("place"), served && new URL(served, location.href).href];
    this.#count = count;
    place.value = home || hub || "";
    element("where").hidden = Boolean(home); // A hub's own pages can reach no other.
    const typed = () => place.value.replace("%23", "#"); // Some mail programs escape it.
    place.oninput = () => show("join", typed().includes("#") ? "Join" : "Open a room");
    place.onkeydown = ({ key }) => void (key === "Enter" && element("join").click());
    element("join").onclick = () => this.#enter(typed(), onJoining);
    element("leave").onclick = () => this.#exit();
    element("link").onfocus = () => element("link").select();
    element("copy").onclick = () => this.#copy();
    addEventListener("pagehide", () => this.#disconnect());
    addEventListener("pageshow", () => this.#connect());
    setInterval(() => this.draw(), DRAW_MS);
    if (home && codeIn(location.hash)) this.#enter(home + location.hash, onJoining);
  }

  /** Exchanges migrants for this search from now on. @param {Search} search @param {SharedProblem} problem */
  attach(search, problem) {
    if (problem.identity.settings !== this.#problem?.identity.settings) this.#disconnect();
    [this.#search, this.#problem] = [search, problem];
    if (this.#mesh) Object.assign(this.#mesh.problem, problem);
    this.#mesh?.restart();
    this.#connect();
  }

  get hasMigrant() {
    return this.#mesh?.hasMigrant ?? false;
  }

  /** @returns {import("./search.js").Migrant | undefined} */
  takeMigrant() {
    const sender = this.#mesh?.takeMigrant();
    if (!sender?.point) return;
    const { point, claim } = sender;
    const scored = (/** @type {number} */ score) => {
      [sender.scored, sender.migrants] = [{ score, claim }, sender.migrants + 1];
    };
    return { point, scored };
  }

  /** @param {Search} search */
  publish(search) {
    const { best, score, generation } = search;
    if (this.#mesh && search === this.#search && Number.isFinite(score))
      this.#mesh.incumbent = { point: best.point, score, generation };
  }

  /** @param {string} typed @param {() => void} onJoining */
  #enter(typed, onJoining) {
    try {
      if (!globalThis.RTCPeerConnection) throw new Error("This browser has WebRTC turned off.");
      this.#room = roomAt(typed);
      if (typed.includes("#")) onJoining();
      element("link").value = `${this.#room.hub}room#${this.#room.code}`;
      this.#connect();
    } catch (error) {
      this.#room = undefined;
      const { name, message } = /** @type {Error} */ (error);
      const mixed = "A page that came over HTTPS can only reach a hub that has HTTPS too.";
      return show("room-status", name === "SecurityError" ? mixed : message);
    }
    this.draw();
  }

  #exit() {
    this.#disconnect();
    this.#room = undefined;
    if (location.hash) history.replaceState(null, "", location.pathname);
    show("room-status", "");
    this.draw();
  }

  #connect() {
    if (this.#mesh || !this.#room || !this.#problem) return;
    this.#mesh = new Mesh(this.#room, this.#problem);
    if (this.#search) this.publish(this.#search);
  }

  #disconnect() {
    this.#mesh?.leave();
    this.#mesh = undefined;
  }

  async #copy() {
    element("link").select();
    await navigator.clipboard?.writeText(element("link").value).catch(() => {});
  }

  draw() {
    const [mesh, search, inside] = [this.#mesh, this.#search, Boolean(this.#room)];
    [element("entry").hidden, element("inside").hidden] = [inside, !inside];
    element("islands").hidden = !inside && this.#count === 1;
    if (element("islands").hidden) return;
    const own = Array.from({ length: Math.min(this.#count, MAX_SHOWN.own) }, (_, i) => ({
      key: `${i}`,
      name: this.#count > 1 ? `Island ${i}` : "This tab",
      note: mesh?.relay.me && !i ? `Peers know it as ${mesh.relay.me.slice(0, 4)}.` : "",
      score: search?.islandScores[i],
    }));
    const all = [...(mesh?.neighbours.values() ?? [])];
    const listed = new Set(mesh?.relay.members.map(({ id }) => id));
    const gone = all.filter(({ id, peer }) => !peer && !listed.has(id));
    const forgotten = new Set(gone.slice(0, -MAX_SHOWN.gone));
    const peers = all.filter((each) => !forgotten.has(each)).map(islandOf);
    this.#view.draw([...own, ...peers], search?.generation ?? 0);
    if (inside) show("room-status", this.#status(all.filter(({ peer }) => peer?.agent).length));
  }

  /** @param {number} connected */
  #status(connected) {
    const relay = this.#mesh?.relay;
    if (!relay) return "It joins when the search is ready.";
    if (relay.trouble) return `${relay.trouble} The search goes on, and keeps trying.`;
    if (!relay.inside) return "Calling the hub.";
    if (!connected) return relay.members.length ? "No peer is connected." : "Nobody else is here.";
    const idle = this.#search?.generation ? "" : " Press Run to take part.";
    return `${connected} peer${connected > 1 ? "s are" : " is"} connected.${idle}`;
  }
}
