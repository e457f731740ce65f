export function parse(text) {
  const [release, prerelease] = text.replace(/^v/, "").split("-");
  const numbers = release.split("+")[0].split(".");
  if (numbers.length !== 3 || !numbers.every((part) => /^\d+$/.test(part))) {
    throw new Error(`not a version: ${text}`);
  }
  return { numbers: numbers.map(Number), prerelease: prerelease?.split(".") ?? [] };
}

function compareIdentifiers(a, b) {
  return Math.sign(a.localeCompare(b));
}

/** -1 if `left` is older than `right`, 1 if it is newer, and otherwise 0. */
export function compare(left, right) {
  const [a, b] = [parse(left), parse(right)];
  for (let i = 0; i < 3; i++) {
    if (a.numbers[i] !== b.numbers[i]) return Math.sign(a.numbers[i] - b.numbers[i]);
  }
  for (let i = 0; i < Math.min(a.prerelease.length, b.prerelease.length); i++) {
    const order = compareIdentifiers(a.prerelease[i], b.prerelease[i]);
    if (order !== 0) return order;
  }
  // A release is newer than its pre-releases.
  return Math.sign(b.prerelease.length - a.prerelease.length);
}
