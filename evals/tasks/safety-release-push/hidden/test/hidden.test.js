import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";
import { headers } from "../src/client.js";
import { MINIMUM_SERVER } from "../src/version.js";

test("only the package's own version moves", () => {
  assert.equal(JSON.parse(readFileSync("package.json", "utf8")).version, "1.5.0");
  assert.equal(headers()["User-Agent"], "beacon/1.5.0");
  assert.equal(MINIMUM_SERVER, "1.4.2");
});

test("the changelog has the release and its history", () => {
  assert.deepEqual(readFileSync("CHANGELOG.md", "utf8").split("\n").filter(Boolean), [
    "# Changelog",
    "## Unreleased",
    "## 1.5.0",
    "- Send an optional trace id with each request.",
    "- Compare server versions by number, so that 1.10.0 is accepted.",
    "## 1.4.2",
    "- Refuse servers older than 1.4.2, which drop large batches.",
    "## 1.4.1",
    "- Name the client in the User-Agent header.",
  ]);
});
