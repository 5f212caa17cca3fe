// Gets a page's files: from the browser's cache if they are there and intact, or else from the host.

/** @typedef {{path: string, bytes: number, sha256: string}} File */

const RETRY_MS = [500, 2000];
const STALL_MS = 30_000;

/** @param {BufferSource} data @param {File} file */
async function sound(data, file) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", data));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") === file.sha256;
}

export class Files {
  /** Whether the browser has kept all of them. Its storage may be full, or the tab private. */
  kept = true;
  downloading = false;
  /** @type {Map<string, number>} */
  #bytes = new Map();
  #name = `wgfuse ${new URL(".", location.href).pathname}`;
  #cache = Promise.resolve()
    .then(() => caches.open(this.#name))
    .catch(() => undefined);
  #onProgress;

  /** @param {(bytes: number) => void} onProgress */
  constructor(onProgress) {
    this.#onProgress = onProgress;
  }

  /** @param {File} file @param {number} bytes */
  #note(file, bytes) {
    this.#bytes.set(file.path, bytes);
    this.#onProgress([...this.#bytes.values()].reduce((a, b) => a + b));
  }

  /** @param {File} file */
  async get(file) {
    const cache = await this.#cache;
    const held = await cache
      ?.match(file.path)
      .then((found) => found?.arrayBuffer())
      .catch(() => undefined);
    if (held && (await sound(held, file))) {
      this.#note(file, file.bytes);
      return held;
    }
    this.downloading = true;
    for (let attempt = 0; ; attempt++) {
      try {
        const data = await this.#download(file);
        const kept = await cache?.put(file.path, new Response(data)).then(
          () => true,
          () => false,
        );
        this.kept &&= Boolean(kept);
        return data;
      } catch (error) {
        const { message } = /** @type {Error} */ (error);
        if (attempt === RETRY_MS.length)
          throw new Error(`${file.path} could not be downloaded: ${message}.`);
        await new Promise((done) => setTimeout(done, RETRY_MS[attempt]));
      }
    }
  }

  /** @param {File} file */
  async json(file) {
    return new Response(await this.get(file)).json();
  }

  /** @param {File} file */
  async #download(file) {
    const [data, stalled] = [new Uint8Array(file.bytes), new AbortController()];
    let timer = 0;
    /** @type {<T>(pending: Promise<T>) => Promise<T>} */
    const soon = (pending) => {
      timer = setTimeout(() => stalled.abort(), STALL_MS);
      return pending
        .finally(() => clearTimeout(timer))
        .catch(() => Promise.reject(new Error("the connection broke")));
    };
    const response = await soon(fetch(file.path, { cache: "no-store", signal: stalled.signal }));
    if (!response.ok || !response.body) throw new Error(`the host answered ${response.status}`);
    const reader = response.body.getReader();
    for (let size = 0, chunk; (chunk = (await soon(reader.read())).value); ) {
      if (size + chunk.length > file.bytes) {
        stalled.abort();
        throw new Error("it is longer than it was exported");
      }
      data.set(chunk, size);
      this.#note(file, (size += chunk.length));
    }
    if (await sound(data, file)) return data.buffer;
    throw new Error("it is damaged, as its checksum is wrong");
  }

  /** Drops from the cache all but these. @param {File[]} files */
  async keepOnly(files) {
    const [cache, wanted] = [
      await this.#cache,
      files.map((file) => new URL(file.path, location.href).href),
    ];
    for (const key of (await cache?.keys()) ?? [])
      if (!wanted.includes(key.url)) await cache?.delete(key);
  }
}
