import assert from "node:assert/strict";
import test from "node:test";
import { compile } from "../src/index.js";

test("escapes values but not text", () => {
  const html = compile("<b>{{ shop.name }}</b>").render({ shop: { name: "Salt & Pepper" } });
  assert.equal(html, "<b>Salt &amp; Pepper</b>");
});

test("a missing value is empty", () => {
  assert.equal(compile("[{{ a.b.c }}]").render({}), "[]");
});

test("blocks nest", () => {
  const template = compile("{{#each rows as row}}{{#if row.on}}{{row.id}};{{/if}}{{/each}}");
  assert.equal(template.render({ rows: [{ id: 1, on: true }, { id: 2 }] }), "1;");
});

test("lists the variables to supply", () => {
  const template = compile("{{#each rows as row}}{{row.id}}{{unit.name}}{{/each}}");
  assert.deepEqual(template.variables, ["rows", "unit"]);
});

test("errors name their line", () => {
  assert.throws(() => compile("one\n{{ two words }}"), { line: 2 });
  assert.throws(() => compile("\n\n{{#if a}}"), { line: 3 });
});
