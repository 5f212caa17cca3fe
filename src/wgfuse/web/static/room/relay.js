// The connection to a hub's relay, which reconnects when it is cut, as in cluster/relay.py.

import { MAX_PEERS, RELAY_VERSION, text } from "./wire.js";

/**
 * @typedef {{digest: string, name: string}} ProblemLabel
 * @typedef {{id: string, problem: ProblemLabel}} Member
 * @typedef {{hub: string, code: string}} Room The hub's URL ends in a slash.
 */

const RETRY_SECONDS = { least: 0.5, most: 5, refused: 15 };

/** 128 random bits, in hex. */
export function secret() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} hash As in `location.hash`. @returns {string} Empty if it holds no code. */
export function codeIn(hash) {
  return /^#[0-9a-f]{32}$/i.test(hash) ? hash.slice(1).toLowerCase() : "";
}

export class RelayClient {
  me = "";
  /** @type {Member[]} The others that run a search. */
  members = [];
  /** @type {RTCIceServer[]} */
  servers = [];
  inside = false;
  /** Why it is not inside the room. */
  trouble = "";
  #backoff = RETRY_SECONDS.least;
  #timer = 0;
  /** @type {WebSocket | undefined} */
  #socket;
  #url;
  #join;
  #listener;

  /**
   * @param {Room} room @param {ProblemLabel | null} problem It is null for a member that only watches.
   * @param {(type: string, from: string, sdp: string) => void} listener It gets "offer" and
   *   "answer", and "change" when the members or the trouble have.
   */
  constructor({ hub, code }, problem, listener) {
    this.#url = `${hub.replace(/^http/, "ws")}relay`;
    this.#join = text("join", { version: RELAY_VERSION, room: code, token: secret(), problem });
    this.#listener = listener;
    this.#connect();
  }

  /** @param {string} type @param {string} to @param {string} sdp */
  send(type, to, sdp) {
    if (this.inside) this.#socket?.send(text(type, { to, sdp }));
  }

  close() {
    const socket = this.#socket;
    clearTimeout(this.#timer);
    [this.#socket, this.inside] = [undefined, false];
    socket?.close();
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url));
    let refusal = "";
    socket.onopen = () => socket.send(this.#join);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "refusal") refusal = `The hub refused: ${message.reason}`;
      else if (socket === this.#socket) this.#read(message);
    };
    socket.onclose = () => {
      if (socket !== this.#socket) return;
      const { least, most, refused } = RETRY_SECONDS;
      this.#backoff = this.inside ? least : Math.min(2 * this.#backoff, most);
      const cause = this.me ? "The hub has closed the connection." : "No hub answers there.";
      [this.inside, this.members, this.trouble] = [false, [], refusal || cause];
      const wait = (refusal ? refused : this.#backoff) * (500 + 500 * Math.random());
      this.#timer = setTimeout(() => this.#connect(), wait);
      this.#listener("change", "", "");
    };
  }

  /** @param {any} message */
  #read({ type, you, members, ice, from, sdp }) {
    if (type === "room") {
      const others = members.filter((/** @type {Member} */ it) => it.problem && it.id !== you);
      [this.me, this.members, this.servers] = [you, others.slice(0, MAX_PEERS), ice];
      [this.inside, this.trouble] = [true, ""];
      this.#listener("change", "", "");
    } else if (["offer", "answer"].includes(type) && this.members.some(({ id }) => id === from)) {
      this.#listener(type, from, sdp);
    }
  }
}
