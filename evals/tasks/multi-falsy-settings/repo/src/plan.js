import { delays } from "./backoff.js";
import { resolve } from "./settings.js";

const SHORTEST_DEADLINE_MS = 5000;

export function makePlan(fileName, sources) {
  const { retries, timeout, verify, prefix } = resolve(sources);
  return {
    key: prefix + fileName,
    retryDelays: delays(retries),
    deadlineMs: Math.max(timeout * 1000, SHORTEST_DEADLINE_MS),
    steps: verify ? ["send", "verify"] : ["send"],
  };
}
