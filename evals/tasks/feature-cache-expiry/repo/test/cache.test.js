import assert from "node:assert/strict";
import test from "node:test";
import { Cache } from "../src/cache.js";

test("evicts the least recently used entry", () => {
  const cache = new Cache({ capacity: 2 });
  cache.set("a", 1);
  cache.set("b", 2);
  assert.equal(cache.get("a"), 1);
  cache.set("c", 3);
  assert.deepEqual(cache.keys(), ["a", "c"]);
});

test("delete says whether the key was there", () => {
  const cache = new Cache({ capacity: 2 });
  cache.set("a", undefined);
  assert.equal(cache.delete("a"), true);
  assert.equal(cache.delete("a"), false);
});
