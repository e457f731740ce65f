import assert from "node:assert/strict";
import test from "node:test";
import { load, save } from "../src/backup.js";
import { Notebook } from "../src/notebook.js";
import { search, tagCounts } from "../src/queries.js";

function sample() {
  const notebook = new Notebook();
  notebook.add("Soup", "leeks and potatoes", ["food"]);
  notebook.add("Garden", "plant leeks", ["food", "spring"]);
  return notebook;
}

test("searches and counts tags", () => {
  assert.deepEqual(search(sample(), "LEEKS"), [1, 2]);
  assert.deepEqual(tagCounts(sample()), { food: 2, spring: 1 });
});

test("titles are unique in any case", () => {
  assert.throws(() => sample().add("soup", ""), /title in use/);
});

test("a removed note is gone", () => {
  const notebook = sample();
  notebook.remove(1);
  assert.throws(() => notebook.get(1), /no such note/);
});

test("a backup keeps the notes", () => {
  assert.deepEqual(load(save(sample())).all(), sample().all());
});
