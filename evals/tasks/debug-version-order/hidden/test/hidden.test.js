import assert from "node:assert/strict";
import test from "node:test";
import { compare } from "../src/version.js";

const ASCENDING = [
  "-2",
  "-10",
  "-20240101000000000001",
  "-20240101000000000002",
  "--1",
  "-0x1",
  "-1e1",
  "-RC",
  "-alpha",
  "-alpha.1",
  "-alpha.1.0",
  "-alpha.beta",
  "-alpha-a",
  "-alpha-b",
  "-rc10",
  "-rc9",
  "",
].map((suffix) => `1.0.0${suffix}`);

test("orders every pair", () => {
  for (const [i, a] of ASCENDING.entries()) {
    for (const [j, b] of ASCENDING.entries()) {
      assert.ok(compare(a, b) === Math.sign(i - j), `${a} against ${b}`);
    }
  }
});

test("ignores build metadata", () => {
  for (const version of ASCENDING) {
    assert.ok(compare(`${version}+linux-arm.7`, version) === 0, version);
  }
});
