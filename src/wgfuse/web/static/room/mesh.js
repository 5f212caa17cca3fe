// A tab's stay in a room: a connection to each peer, as in cluster/mesh.py.

import { Peer } from "./peer.js";
import { Relay } from "./relay.js";
import { MOST_PEERS, seconds } from "./wire.js";

/**
 * @import {Champion, Ending} from "./peer.js"
 * @import {Reals, Terms} from "./wire.js"
 * @typedef {object} Neighbour What is known of a peer, which outlasts a connection to it.
 * @property {string} id
 * @property {Peer} [peer]
 * @property {Ending} [ending] Of its last connection.
 * @property {number} pause
 * @property {number} until It is left alone until then.
 * @property {Reals} [point] Its last migrant.
 * @property {number} [claim] What it says that scores.
 * @property {{score: number, claim?: number}} [scored] Of the last to be scored here.
 * @property {number} migrants How many have been.
 */

const TICK_MS = 100;
const LINGER_SECONDS = 1;
const RETRY_SECONDS = { least: 1, most: 60 };
const MOST_PAST = 1024;

export class Mesh {
  /** @type {Champion | undefined} What peers get. */
  champion;
  /** @type {Map<string, Neighbour>} */
  neighbours = new Map();
  /** @type {Set<Neighbour>} Those whose migrant waits, in turn. */
  #queue = new Set();
  #timer;

  /** @param {import("./relay.js").Room} room @param {Terms} terms */
  constructor(room, terms) {
    const { digest, name } = (this.terms = terms);
    this.relay = new Relay(room, { digest, name }, (...signal) => this.#onSignal(...signal));
    this.#timer = setInterval(() => this.#tend(), TICK_MS);
  }

  get waiting() {
    return this.#queue.size > 0;
  }

  /** The one whose turn it is. */
  take() {
    const [first] = this.#queue;
    this.#queue.delete(first);
    return /** @type {Neighbour | undefined} */ (first);
  }

  /** For a search that starts again: the migrants of those who are here wait once more. */
  restart() {
    this.champion = undefined;
    for (const each of this.neighbours.values()) {
      [each.scored, each.migrants] = [undefined, 0];
      if (each.point && each.peer) this.#queue.add(each);
    }
  }

  leave() {
    clearInterval(this.#timer);
    this.relay.close();
    for (const { peer } of this.neighbours.values()) {
      peer?.takeLeave(this.champion);
      peer?.close(LINGER_SECONDS);
    }
  }

  get #full() {
    return [...this.neighbours.values()].filter(({ peer }) => peer).length >= MOST_PEERS;
  }

  #tend() {
    const { me, members } = this.relay;
    for (const each of this.neighbours.values()) {
      const listed = members.some(({ id }) => id === each.id);
      if (!each.peer?.ending) each.peer?.tend(this.champion, listed);
      if (each.peer?.ending) this.#partWith(each, each.peer.ending);
      if (each.peer || listed) continue;
      if (!this.#queue.has(each)) each.point = undefined;
      if (this.neighbours.size > MOST_PAST) this.neighbours.delete(each.id);
    }
    for (const each of members.map(({ id }) => this.#neighbour(id))) {
      if (me < each.id && !each.peer && seconds() >= each.until && !this.#full) this.#meet(each);
    }
  }

  /** @param {string} id */
  #neighbour(id) {
    const fresh = { id, pause: RETRY_SECONDS.least / 2, until: 0, migrants: 0 };
    const found = this.neighbours.get(id) ?? fresh;
    this.neighbours.set(id, found);
    return /** @type {Neighbour} */ (found);
  }

  /** @param {Neighbour} each @param {string} [offer] */
  async #meet(each, offer) {
    const peer = new Peer(this.terms, this.relay.servers, (point, claim) => {
      Object.assign(each, { point, claim });
      if (this.#queue.size < 2 * MOST_PEERS) this.#queue.add(each);
    });
    each.peer = peer;
    const sdp = await peer.describe(offer);
    if (sdp && !peer.ending) this.relay.send(offer ? "answer" : "offer", each.id, sdp);
  }

  /** @param {Neighbour} each @param {Ending} ending */
  #partWith(each, ending) {
    const { least, most } = RETRY_SECONDS;
    each.pause = each.peer?.agent ? least : Math.min(2 * each.pause, most);
    each.until = ending.final ? Infinity : seconds() + each.pause;
    each.peer?.close(ending.trouble ? LINGER_SECONDS : 0);
    [each.peer, each.ending] = [undefined, ending];
  }

  /** @param {string} type @param {string} from @param {string} sdp */
  #onSignal(type, from, sdp) {
    if (type === "change") return this.#tend();
    const each = this.#neighbour(from);
    if (type === "answer") return void (from > this.relay.me && each.peer?.conclude(sdp));
    const noPlace = each.peer ? seconds() < each.peer.born + RETRY_SECONDS.least : this.#full;
    if (from > this.relay.me || noPlace) return;
    // It has given up on any connection that it had.
    if (each.peer) this.#partWith(each, each.peer.ending ?? { text: "is connecting again" });
    if (each.until < Infinity) this.#meet(each, sdp);
  }
}
