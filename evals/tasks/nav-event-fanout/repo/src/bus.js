function matches(pattern, event) {
  const wanted = pattern.split(".");
  const actual = event.split(".");
  return (
    wanted.length === actual.length && wanted.every((part, i) => part === "*" || part === actual[i])
  );
}

export class Bus {
  #listeners = [];

  on(pattern, listener, rank = 0) {
    this.#listeners.push({ pattern, listener, rank });
    this.#listeners.sort((a, b) => a.rank - b.rank);
  }

  emit(event, payload) {
    for (const { pattern, listener } of this.#listeners) {
      if (matches(pattern, event) && listener(payload) === false) return;
    }
  }
}
