const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

export function toMilliseconds(text) {
  const match = /^(\d+)(ms|s|m|h)$/.exec(text);
  if (!match) throw new Error(`not a duration: ${text}`);
  return Number(match[1]) * UNITS[match[2]];
}
