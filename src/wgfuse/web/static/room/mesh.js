// A tab's connections to the peers in a room, as in cluster/mesh.py.

import { Peer } from "./peer.js";
import { RelayClient } from "./relay.js";
import { MAX_PEERS, seconds } from "./wire.js";

/**
 * @import {Incumbent, Disconnection} from "./peer.js"
 * @import {Reals, SharedProblem} from "./wire.js"
 * @typedef {object} Neighbour What is known of a peer, which outlasts a connection to it.
 * @property {string} id
 * @property {Peer} [peer]
 * @property {Disconnection} [disconnection] Of its last connection.
 * @property {number} backoff In seconds.
 * @property {number} retryAt No connection is tried before then.
 * @property {Reals} [point] Its last migrant.
 * @property {number} [claim] The score that it claims for that point.
 * @property {{score: number, claim?: number}} [scored] The last migrant's scores.
 * @property {number} migrants How many of its migrants have been scored here.
 */

const TICK_MS = 100;
const LINGER_SECONDS = 1;
const RETRY_SECONDS = { least: 1, most: 60 };
const MAX_NEIGHBOURS = 1024;

export class Mesh {
  /** @type {Incumbent | undefined} This tab's best candidate, which peers get. */
  incumbent;
  /** @type {Map<string, Neighbour>} */
  neighbours = new Map();
  /** @type {Set<Neighbour>} Those with a migrant waiting, in order of arrival. */
  #queue = new Set();
  #timer;

  /** @param {import("./relay.js").Room} room @param {SharedProblem} problem */
  constructor(room, problem) {
    const { digest, name } = (this.problem = problem);
    this.relay = new RelayClient(room, { digest, name }, (...signal) => this.#onSignal(...signal));
    this.#timer = setInterval(() => this.#poll(), TICK_MS);
  }

  get hasMigrant() {
    return this.#queue.size > 0;
  }

  /** The neighbour whose migrant has waited the longest. */
  takeMigrant() {
    const [first] = this.#queue;
    this.#queue.delete(first);
    return /** @type {Neighbour | undefined} */ (first);
  }

  /** Queues each connected peer's last migrant again, for a search that starts afresh. */
  restart() {
    this.incumbent = undefined;
    for (const each of this.neighbours.values()) {
      [each.scored, each.migrants] = [undefined, 0];
      if (each.point && each.peer) this.#queue.add(each);
    }
  }

  leave() {
    clearInterval(this.#timer);
    this.relay.close();
    for (const { peer } of this.neighbours.values()) {
      peer?.sayGoodbye(this.incumbent);
      peer?.close(LINGER_SECONDS);
    }
  }

  get #full() {
    return [...this.neighbours.values()].filter(({ peer }) => peer).length >= MAX_PEERS;
  }

  #poll() {
    const { me, members } = this.relay;
    for (const each of this.neighbours.values()) {
      const listed = members.some(({ id }) => id === each.id);
      if (!each.peer?.disconnection) each.peer?.poll(this.incumbent, listed);
      if (each.peer?.disconnection) this.#disconnect(each, each.peer.disconnection);
      if (each.peer || listed) continue;
      if (!this.#queue.has(each)) each.point = undefined;
      if (this.neighbours.size > MAX_NEIGHBOURS) this.neighbours.delete(each.id);
    }
    for (const each of members.map(({ id }) => this.#neighbour(id))) {
      if (me < each.id && !each.peer && seconds() >= each.retryAt && !this.#full)
        this.#connect(each);
    }
  }

  /** @param {string} id */
  #neighbour(id) {
    const fresh = { id, backoff: RETRY_SECONDS.least / 2, retryAt: 0, migrants: 0 };
    const found = this.neighbours.get(id) ?? fresh;
    this.neighbours.set(id, found);
    return /** @type {Neighbour} */ (found);
  }

  /** @param {Neighbour} each @param {string} [offer] */
  async #connect(each, offer) {
    const peer = new Peer(this.problem, this.relay.servers, (point, claim) => {
      Object.assign(each, { point, claim });
      if (this.#queue.size < 2 * MAX_PEERS) this.#queue.add(each);
    });
    each.peer = peer;
    const sdp = await peer.describe(offer);
    if (sdp && !peer.disconnection) this.relay.send(offer ? "answer" : "offer", each.id, sdp);
  }

  /** @param {Neighbour} each @param {Disconnection} disconnection */
  #disconnect(each, disconnection) {
    const { least, most } = RETRY_SECONDS;
    each.backoff = each.peer?.agent ? least : Math.min(2 * each.backoff, most);
    each.retryAt = disconnection.final ? Infinity : seconds() + each.backoff;
    each.peer?.close(disconnection.trouble ? LINGER_SECONDS : 0);
    [each.peer, each.disconnection] = [undefined, disconnection];
  }

  /** @param {string} type @param {string} from @param {string} sdp */
  #onSignal(type, from, sdp) {
    if (type === "change") return this.#poll();
    const each = this.#neighbour(from);
    if (type === "answer") return void (from > this.relay.me && each.peer?.acceptAnswer(sdp));
    const refused = each.peer ? seconds() < each.peer.created + RETRY_SECONDS.least : this.#full;
    if (from > this.relay.me || refused) return;
    // A new offer means that the peer has given up any earlier connection.
    if (each.peer)
      this.#disconnect(each, each.peer.disconnection ?? { text: "is connecting again" });
    if (each.retryAt < Infinity) this.#connect(each, sdp);
  }
}
