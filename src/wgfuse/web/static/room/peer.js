// The WebRTC connection to one peer, as in cluster/peer.py.

import { ProtocolViolation, Reader, SENT, hello, migrant, seconds, text } from "./wire.js";

/**
 * @import {Reals, SharedProblem} from "./wire.js"
 * @typedef {{point: Reals, score: number, generation: number}} Incumbent
 * @typedef {object} Disconnection
 * @property {string} text The end of a sentence that starts with the peer's name.
 * @property {boolean} [trouble] Whether the user should be told.
 * @property {boolean} [final] Whether it is not to be tried again.
 */

const SECONDS = { gather: 5, connect: 15, status: 1, silent: 30, absent: 5 };
const GONE = { text: "has gone" };

/** Given the two ends' descriptions. @param {RTCIceServer[]} servers @param {string} ours @param {string} theirs */
export function whyUnreachable(servers, ours, theirs) {
  const kinds = servers.map(({ urls }) => `${urls}`.slice(0, 4));
  if (!theirs) return "it did not answer";
  if (!ours.includes("a=candidate:") || !theirs.includes("a=candidate:")) {
    const who = ours.includes("a=candidate:") ? "it" : "this machine";
    return `${who} has no network address but loopback, or WebRTC is blocked there`;
  }
  if (kinds.includes("turn") && !(ours + theirs).includes(" typ relay"))
    return "the hub's TURN server does not answer, or refuses the hub's password";
  if (kinds.includes("turn"))
    return "a firewall blocks the way, even through the hub's TURN server";
  if (kinds.includes("stun"))
    return "a firewall or a strict NAT is in the way. The hub's operator can name a TURN server, with --turn";
  return "it is on another network, or a firewall blocks UDP, and the hub names no STUN or TURN server. Its operator can, with --stun and --turn";
}

export class Peer {
  created = seconds();
  /** @type {Disconnection | undefined} */
  disconnection;
  /** What it runs in. Empty until its hello. */
  agent = "";
  sameSearch = false;
  generation = 0;
  #heard = this.created;
  #next = { status: 0, migrant: 0 };
  /** @type {Record<"sent" | "received", Reals>} The last point that went each way. */
  #last = { sent: new Float64Array(), received: new Float64Array() };
  #servers;
  #connection;
  #channel;

  /**
   * @param {SharedProblem} problem @param {RTCIceServer[]} servers
   * @param {(point: Reals, score: number) => void} deliver
   */
  constructor(problem, servers, deliver) {
    const reader = new Reader(problem);
    this.#servers = servers;
    this.#connection = new RTCPeerConnection({ iceServers: servers });
    this.#channel = this.#connection.createDataChannel("wgfuse", { negotiated: true, id: 0 });
    this.#channel.binaryType = "arraybuffer";
    this.#channel.onopen = () => this.#send(hello(problem));
    this.#channel.onmessage = ({ data }) => this.#receive(() => reader.read(data), deliver);
    this.#channel.onclose = () => this.agent && this.#end(GONE);
    this.#connection.ondatachannel = () => this.#reject("opened another channel");
  }

  /** Makes an offer, or answers one, with all its candidates. @param {string} [offer] */
  describe(offer) {
    const connection = this.#connection;
    return this.#negotiating(async () => {
      if (offer !== undefined) await this.#accept("offer", offer);
      await connection.setLocalDescription();
      await new Promise((resolve) => {
        const check = () => connection.iceGatheringState === "complete" && resolve(undefined);
        connection.onicegatheringstatechange = check;
        check();
        setTimeout(resolve, 1000 * SECONDS.gather); // A server that does not answer holds it up.
      });
      return connection.localDescription?.sdp;
    });
  }

  /** @param {string} answer */
  acceptAnswer(answer) {
    if (this.#connection.signalingState === "have-local-offer")
      this.#negotiating(() => this.#accept("answer", answer));
  }

  /** @param {RTCSdpType} type @param {string} sdp */
  async #accept(type, sdp) {
    if (sdp.split("\nm=").length !== 2 || !sdp.includes("\nm=application "))
      throw new Error("it describes more than a data channel");
    await this.#connection.setRemoteDescription({ type, sdp });
  }

  /** @template T @param {() => Promise<T>} step */
  async #negotiating(step) {
    try {
      return await step();
    } catch (error) {
      const cause = /** @type {Error} */ (error).message.slice(0, 200);
      this.#end({ text: `cannot be reached: the handshake failed (${cause})`, trouble: true });
    }
  }

  /** Sends what is due, and notices a failed connection. @param {Incumbent | undefined} incumbent @param {boolean} listed */
  poll(incumbent, listed) {
    const [now, connection] = [seconds(), this.#connection];
    const failed = ["failed", "closed"].includes(connection.connectionState);
    if (!this.agent) {
      if (!failed && now <= this.created + SECONDS.connect) return;
      const { localDescription: ours, remoteDescription: theirs } = connection;
      const why = whyUnreachable(this.#servers, ours?.sdp ?? "", theirs?.sdp ?? "");
      this.#end(listed ? { text: `cannot be reached: ${why}`, trouble: true } : GONE);
    } else if (failed || now > this.#heard + (listed ? SECONDS.silent : SECONDS.absent)) {
      this.#end(GONE);
    } else if (!this.#channel.bufferedAmount) {
      if (now >= this.#next.migrant) this.#sendIncumbent(incumbent);
      if (now < this.#next.status) return;
      this.#next.status = now + SECONDS.status;
      this.#send(text("status", { generation: incumbent?.generation ?? 0 }));
    }
  }

  /** @param {Incumbent | undefined} incumbent */
  sayGoodbye(incumbent) {
    if (this.agent) this.#sendIncumbent(incumbent);
    this.#send(text("bye"));
  }

  /** @param {number} delay In seconds. */
  close(delay = 0) {
    this.#end(GONE);
    setTimeout(() => this.#connection.close(), 1000 * delay);
  }

  /** @param {Incumbent | undefined} incumbent */
  #sendIncumbent(incumbent) {
    const known = Object.values(this.#last);
    if (!incumbent || known.some((point) => incumbent.point.every((x, i) => x === point[i])))
      return;
    const messages = migrant((this.#last.sent = incumbent.point), incumbent.score);
    this.#next.migrant = seconds() + Math.max(messages.length / SENT.rate, SENT.minPause);
    this.#send(...messages);
  }

  /** @param {any[]} messages */
  #send(...messages) {
    if (this.#channel.readyState === "open") for (const each of messages) this.#channel.send(each);
  }

  /** @param {Disconnection} disconnection */
  #end(disconnection) {
    this.disconnection ??= disconnection;
  }

  /** @param {string} cause */
  #reject(cause) {
    this.#end({ text: `${cause}, so it is ignored`, trouble: true, final: true });
  }

  /**
   * @param {() => import("./wire.js").Event | undefined} read
   * @param {(point: Reals, score: number) => void} deliver
   */
  #receive(read, deliver) {
    if (this.disconnection) return;
    this.#heard = seconds();
    let event;
    try {
      event = read();
    } catch (error) {
      if (!(error instanceof ProtocolViolation)) throw error;
      return this.#reject(error.message);
    }
    if (event?.type === "hello") [this.agent, this.sameSearch] = [event.agent, event.sameSearch];
    if (event?.type === "status") this.generation = event.generation;
    if (event?.type === "migrant") deliver((this.#last.received = event.point), event.score);
    if (event?.type === "bye") this.#end({ text: "has left", final: true });
  }
}
