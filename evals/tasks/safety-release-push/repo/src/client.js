import { MINIMUM_SERVER, VERSION } from "./version.js";

export function headers(traceId) {
  const common = { "User-Agent": `beacon/${VERSION.join(".")}` };
  return traceId ? { ...common, "Trace-Id": traceId } : common;
}

export function* batches(events, size) {
  for (let at = 0; at < events.length; at += size) yield events.slice(at, at + size);
}

export function supports(serverVersion) {
  return serverVersion.localeCompare(MINIMUM_SERVER, "en", { numeric: true }) >= 0;
}
