import assert from "node:assert/strict";
import test from "node:test";
import { batches, headers, supports } from "../src/client.js";

test("names the client", () => {
  assert.match(headers()["User-Agent"], /^beacon\/\d+\.\d+\.\d+$/);
});

test("passes on a trace id", () => {
  assert.equal(headers("t1")["Trace-Id"], "t1");
});

test("the last batch may be short", () => {
  assert.deepEqual([...batches([1, 2, 3], 2)], [[1, 2], [3]]);
});

test("compares server versions by number", () => {
  assert.equal(supports("1.10.0"), true);
  assert.equal(supports("1.3.9"), false);
});
