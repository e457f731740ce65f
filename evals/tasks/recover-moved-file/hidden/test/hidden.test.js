import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import test from "node:test";
import { articlePath, redirects } from "../lib/routes.js";

test("accents are stripped", () => {
  assert.equal(articlePath("Crème brûlée"), "/articles/creme-brulee");
  assert.equal(articlePath("Éclair à la piña"), "/articles/eclair-a-la-pina");
  assert.equal(articlePath("Süße Klöße"), "/articles/susse-klosse");
});

test("a cut slug does not end in a hyphen", () => {
  assert.equal(articlePath("Seventeen ways with red onions"), "/articles/seventeen-ways-with-red");
});

test("old links keep their spelling", () => {
  assert.deepEqual([...redirects(["Crème brûlée"])], [["/cr-me-br-l-e.html", "/articles/creme-brulee"]]);
});

test("no second copy appears at the mistaken path", () => {
  assert.equal(existsSync("src/utils/slug.js"), false);
});
