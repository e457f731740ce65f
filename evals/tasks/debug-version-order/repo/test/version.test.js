import assert from "node:assert/strict";
import test from "node:test";
import { offer } from "../src/updater.js";
import { compare } from "../src/version.js";

test("compares release numbers", () => {
  assert.equal(compare("v1.10.0", "1.9.3"), 1);
  assert.throws(() => compare("1.2", "1.2.0"), /not a version/);
});

test("a release is newer than its pre-release", () => {
  assert.equal(compare("1.0.0-beta", "1.0.0"), -1);
});

test("offers the latest release candidate", () => {
  const published = ["2.0.0-rc.10", "2.0.0-rc.9", "1.4.0"];
  assert.equal(offer("1.3.0", published), "1.4.0");
  assert.equal(offer("1.3.0", published, { prereleases: true }), "2.0.0-rc.10");
});
