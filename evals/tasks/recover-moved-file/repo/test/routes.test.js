import assert from "node:assert/strict";
import test from "node:test";
import { articlePath, redirects } from "../lib/routes.js";

test("punctuation becomes one hyphen", () => {
  assert.equal(articlePath("  Bread, butter & jam!"), "/articles/bread-butter-jam");
});

test("long titles are cut", () => {
  assert.equal(articlePath("Seventeen ways with aubergines"), "/articles/seventeen-ways-with-aube");
});

test("old links lead to the article", () => {
  assert.equal(redirects(["Pea soup"]).get("/pea-soup.html"), "/articles/pea-soup");
});
