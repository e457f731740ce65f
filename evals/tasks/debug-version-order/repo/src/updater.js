import { compare, parse } from "./version.js";

/** The newest published version that is newer than the installed one, if any. */
export function offer(installed, published, { prereleases = false } = {}) {
  return published
    .filter((version) => prereleases || parse(version).prerelease.length === 0)
    .filter((version) => compare(version, installed) > 0)
    .sort(compare)
    .at(-1);
}
