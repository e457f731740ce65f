import assert from "node:assert/strict";
import test from "node:test";
import { setImmediate as tick } from "node:timers/promises";
import { LoadingCache } from "../src/cache.js";

function setup() {
  const clock = { time: 0 };
  const loads = [];
  const load = () => new Promise((resolve, reject) => loads.push({ resolve, reject }));
  const cache = new LoadingCache(load, { ttl: 10, now: () => clock.time });
  const get = () => cache.get("k").catch((error) => error.message);
  async function expectLoads(count) {
    await tick();
    assert.equal(loads.length, count);
  }
  return { cache, clock, loads, get, expectLoads };
}

test("a slow load is shared and lives from its arrival", async () => {
  const { clock, loads, get, expectLoads } = setup();
  const first = get();
  clock.time = 50;
  const second = get();
  await expectLoads(1);
  loads[0].resolve("v");
  assert.deepEqual([await first, await second], ["v", "v"]);
  clock.time = 59;
  get();
  await expectLoads(1);
  clock.time = 60;
  get();
  await expectLoads(2);
});

test("every waiter gets the failure", async () => {
  const { loads, get, expectLoads } = setup();
  const waiting = [get(), get()];
  await expectLoads(1);
  loads[0].reject(new Error("down"));
  assert.deepEqual(await Promise.all(waiting), ["down", "down"]);
  get();
  await expectLoads(2);
});

for (const fails of [false, true]) {
  for (const replaced of [false, true]) {
    test(`an invalidated load is inert (fails: ${fails}, replaced: ${replaced})`, async () => {
      const { cache, loads, get, expectLoads } = setup();
      const old = get();
      await expectLoads(1);
      cache.invalidate("k");
      if (replaced) get();
      await tick();
      if (fails) loads[0].reject(new Error("old"));
      else loads[0].resolve("old");
      assert.equal(await old, "old");
      const fresh = get();
      await expectLoads(2);
      loads[1].resolve("new");
      assert.equal(await fresh, "new");
    });
  }
}
