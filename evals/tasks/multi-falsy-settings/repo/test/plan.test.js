import assert from "node:assert/strict";
import test from "node:test";
import { makePlan } from "../src/plan.js";

test("uses the defaults", () => {
  assert.deepEqual(makePlan("a.txt", {}), {
    key: "uploads/a.txt",
    retryDelays: [100, 200, 400],
    deadlineMs: 30_000,
    steps: ["send", "verify"],
  });
});

test("a flag beats the environment", () => {
  const sources = { argv: ["--timeout=9"], env: { UPLOAD_TIMEOUT: "60" } };
  assert.equal(makePlan("a.txt", sources).deadlineMs, 9000);
});

test("retries can be switched off", () => {
  assert.deepEqual(makePlan("a.txt", { argv: ["--retries=0"] }).retryDelays, []);
});
