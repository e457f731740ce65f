import assert from "node:assert/strict";
import test from "node:test";
import { Cache } from "../src/cache.js";

function setup() {
  const clock = { time: 0 };
  return { clock, cache: new Cache({ capacity: 2, now: () => clock.time }) };
}

const views = [
  ["get", (cache) => cache.get("a"), undefined],
  ["has", (cache) => cache.has("a"), false],
  ["size", (cache) => cache.size, 0],
  ["keys", (cache) => cache.keys(), []],
  ["delete", (cache) => cache.delete("a"), false],
];
for (const [name, view, expected] of views) {
  test(`${name} does not see an expired entry`, () => {
    const { clock, cache } = setup();
    cache.set("a", 1, { ttl: 10 });
    clock.time = 9;
    assert.equal(cache.get("a"), 1);
    clock.time = 10;
    assert.deepEqual(view(cache), expected);
  });
}

test("a ttl of zero expires at once and evicts nothing", () => {
  const { cache } = setup();
  cache.set("a", 1);
  cache.set("b", 2);
  cache.set("c", 3, { ttl: 0 });
  assert.deepEqual(cache.keys(), ["a", "b"]);
});

test("setting again replaces the expiry", () => {
  const { clock, cache } = setup();
  cache.set("a", 1, { ttl: 5 });
  cache.set("a", 2);
  clock.time = 1e9;
  assert.equal(cache.get("a"), 2);
});

test("expired entries make room first", () => {
  const { clock, cache } = setup();
  cache.set("old", 1);
  cache.set("brief", 2, { ttl: 5 });
  clock.time = 5;
  cache.set("new", 3);
  assert.deepEqual(cache.keys(), ["old", "new"]);
});

test("the clock is optional", () => {
  const cache = new Cache({ capacity: 1 });
  cache.set("a", 1, { ttl: 3_600_000 });
  assert.equal(cache.get("a"), 1);
});
