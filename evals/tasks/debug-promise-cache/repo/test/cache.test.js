import assert from "node:assert/strict";
import test from "node:test";
import { LoadingCache } from "../src/cache.js";

test("keeps a value until it expires", async () => {
  let time = 0;
  let loads = 0;
  const cache = new LoadingCache(async () => ++loads, { ttl: 10, now: () => time });
  assert.deepEqual(await Promise.all([cache.get("a"), cache.get("a")]), [1, 1]);
  time = 10;
  assert.equal(await cache.get("a"), 2);
});

test("tries again after a failure", async () => {
  let loads = 0;
  const load = async () => {
    if (++loads === 1) throw new Error("down");
    return "up";
  };
  const cache = new LoadingCache(load, { ttl: 10, now: () => 0 });
  await assert.rejects(cache.get("a"), /down/);
  assert.equal(await cache.get("a"), "up");
});
