import assert from "node:assert/strict";
import test from "node:test";
import { makePlan } from "../src/plan.js";

const OFF = { key: "a", retryDelays: [], deadlineMs: null, steps: ["send"] };
const FILE_OFF = { retries: 0, timeout: 0, verify: false, prefix: "" };
const FILE_ON = { retries: 2, timeout: 8, verify: true, prefix: "x/" };

test("every source can switch settings off", () => {
  assert.deepEqual(makePlan("a", { file: FILE_OFF }), OFF);
  for (const no of ["false", "0"]) {
    const argv = ["--retries=0", "--timeout=0", `--verify=${no}`, "--prefix="];
    assert.deepEqual(makePlan("a", { argv, env: { UPLOAD_PREFIX: "e/" }, file: FILE_ON }), OFF);
    const env = { UPLOAD_RETRIES: "0", UPLOAD_TIMEOUT: "0", UPLOAD_VERIFY: no };
    assert.deepEqual(makePlan("a", { env, file: FILE_ON }), { ...OFF, key: "x/a" });
  }
});

test("empty variables and nulls fall through", () => {
  const env = { UPLOAD_RETRIES: "", UPLOAD_TIMEOUT: "", UPLOAD_VERIFY: "", UPLOAD_PREFIX: "" };
  const file = { retries: null, timeout: null, verify: null, prefix: null };
  assert.deepEqual(makePlan("a", { env, file }), makePlan("a", {}));
});

test("switching on and the shortest deadline still work", () => {
  for (const flag of ["--verify", "--verify=true", "--verify=1"]) {
    const plan = makePlan("a", { argv: [flag, "--timeout=1", "--retries=1"], file: FILE_OFF });
    assert.deepEqual(plan, {
      key: "a",
      retryDelays: [100],
      deadlineMs: 5000,
      steps: ["send", "verify"],
    });
  }
});
