import assert from "node:assert/strict";
import test from "node:test";
import "../src/filters.js";
import { compile, TemplateError } from "../src/index.js";

const render = (source, data = {}) => compile(source).render(data);

test("chains from left to right", () => {
  assert.equal(render("{{ a | default: b.c | upper }}", { b: { c: "x" } }), "X");
  assert.equal(render('{{a|upper|default:"x"}}'), "x");
});

test("default keeps 0 and false", () => {
  const results = [0, false, "", null].map((a) => render('{{ a | default: "-" }}', { a }));
  assert.deepEqual(results, ["0", "false", "-", "-"]);
});

test("strings may hold separators or nothing", () => {
  const data = { a: ["x", "y"] };
  assert.equal(render('{{ a | join: " | b: " | upper }}', data), "X | B: Y");
  assert.equal(render('{{ a | join: "" }}', data), "xy");
  assert.equal(render("{{ a | join }}", data), "x, y");
});

test("escapes once, at the end", () => {
  assert.equal(render('{{ a | join: "&" | upper }}', { a: ["<a", "b"] }), "&lt;A&amp;B");
});

test("compile refuses bad expressions", () => {
  const bad = ["a | shout", "a | toString", "a |", "a | join:", 'a | join: "x', "a | upper b"];
  for (const text of bad) {
    assert.throws(
      () => compile(`{{#if never}}\n{{ ${text} }}{{/if}}`),
      (error) => error instanceof TemplateError && error.line === 2,
      text,
    );
  }
  assert.throws(() => compile("{{#if a | upper}}{{/if}}"), TemplateError);
});

test("arguments count as variables", () => {
  const template = compile(
    '{{#each rows as row}}{{ row.a | default: row.b | default: site.c | default: "d" }}{{/each}}',
  );
  assert.deepEqual(template.variables, ["rows", "site"]);
  assert.equal(template.render({ rows: [{ b: 1 }, {}], site: { c: 2 } }), "12");
});
