export class Pool {
  #idle;

  constructor(size, rows) {
    this.#idle = Array.from({ length: size }, () => ({
      select: async (test) => rows.filter(test),
    }));
  }

  /** Whoever acquires a connection is responsible for releasing it. */
  async acquire() {
    if (this.#idle.length === 0) throw new Error("connection pool exhausted");
    return this.#idle.pop();
  }

  release(connection) {
    if (!this.#idle.includes(connection)) this.#idle.push(connection);
  }
}
