/** Caches the results of an asynchronous loader. */
export class LoadingCache {
  #entries = new Map();
  #load;
  #ttl;
  #now;

  constructor(load, { ttl, now = Date.now }) {
    this.#load = load;
    this.#ttl = ttl;
    this.#now = now;
  }

  async get(key) {
    const cached = this.#entries.get(key);
    if (cached && this.#now() < cached.expires) return cached.promise;

    const entry = { promise: this.#load(key), expires: this.#now() + this.#ttl };
    this.#entries.set(key, entry);
    const value = await entry.promise;
    this.#entries.set(key, { promise: Promise.resolve(value), expires: entry.expires });
    return value;
  }

  invalidate(key) {
    this.#entries.delete(key);
  }
}
