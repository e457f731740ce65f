import { setImmediate as roundTrip } from "node:timers/promises";

export class Accounts {
  #balances = new Map();

  async open(name, cents) {
    await roundTrip();
    if (this.#balances.has(name)) throw new Error("already open");
    this.#balances.set(name, cents);
  }

  async exists(name) {
    await roundTrip();
    return this.#balances.has(name);
  }

  async balance(name) {
    await roundTrip();
    return this.#balances.get(name);
  }

  async withdraw(name, cents) {
    await roundTrip();
    if (!this.#balances.has(name)) throw new Error("no such account");
    const balance = this.#balances.get(name);
    if (cents <= 0) throw new Error("bad amount");
    if (cents > balance) throw new Error("insufficient funds");
    this.#balances.set(name, balance - cents);
  }
}
