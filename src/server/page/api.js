// The token, requests to the server, and the stream of a run's journal.

const TOKEN_KEY = "codeagent.token";
const RECONNECT_MS = 1000;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {string} error
   * @param {string | null} [hint]
   * @param {boolean} [canForce] whether the request would be carried out with `force`
   */
  constructor(status, error, hint, canForce = false) {
    super(error);
    this.status = status;
    this.hint = hint;
    this.canForce = canForce;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (/** @type {string} */ value) => localStorage.setItem(TOKEN_KEY, value),
  forget: () => localStorage.removeItem(TOKEN_KEY),
};

/**
 * @param {string} path below /api/runs
 * @param {RequestInit} init
 */
async function request(path, init) {
  const given = token.get() ?? "";
  // `fetch` throws on a header that is not plain text, which would look like a lost connection.
  const headers = { authorization: `Bearer ${given.replace(/[^ -~]/g, "?")}` };
  const response = await fetch(`/api/runs${path}`, { ...init, headers }).catch(() => {
    throw new Refusal(0, "the server does not answer", "is `codeagent serve` still running?");
  });
  if (response.ok) return response;
  if (response.status === 401 && given === (token.get() ?? "")) dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, body.error, body.hint, body.can_force);
}

/** @param {string} path */
export async function get(path) {
  return (await request(path, {})).json();
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body) {
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/**
 * Hands over each entry after `after`, once and in order, until `signal` aborts.
 * @param {string} path of the run
 * @param {number} after
 * @param {AbortSignal} signal
 * @param {(entries: import("./types.js").Entry[]) => void} take
 */
export async function follow(path, after, signal, take) {
  while (!signal.aborted) {
    try {
      const { body } = await request(`${path}/events?after=${after}`, { signal });
      if (!body) return;
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      let partial = "";
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        if (signal.aborted) return;
        const lines = (partial + read.value).split("\n");
        partial = lines.pop() ?? "";
        const entries = lines
          .filter((line) => line.startsWith("data:"))
          .map((line) => JSON.parse(line.slice("data:".length)));
        if (!entries.length) continue;
        after = entries[entries.length - 1].seq;
        take(entries);
      }
    } catch (error) {
      if (error instanceof Refusal && [401, 404].includes(error.status)) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/**
 * Runs `work` one at a time, so that an old answer cannot replace a newer one. Calls that come
 * meanwhile add up to one more turn.
 * @param {() => Promise<void>} work
 */
export function coalesced(work) {
  let last = Promise.resolve();
  let waiting = false;
  const start = () => {
    waiting = false;
    return work();
  };
  return () => {
    if (!waiting) last = last.then(start, start);
    waiting = true;
    return last;
  };
}
