import assert from "node:assert/strict";
import test from "node:test";
import { load, save } from "../src/backup.js";
import { search, tagCounts } from "../src/queries.js";
import { listTrash, purge, restore } from "../src/trash.js";

const DAY = 86_400_000;
const notes = ["A", "B", "C"].map((title, at) => ({ id: at + 1, title, text: "x", tags: ["t"] }));

function setup() {
  const clock = { time: 0 };
  return { clock, notebook: load(JSON.stringify({ notes }), () => clock.time) };
}

test("a trashed note is hidden until it is restored", () => {
  const { notebook } = setup();
  notebook.remove(1);
  assert.deepEqual(search(notebook, "x"), [2, 3]);
  assert.deepEqual(tagCounts(notebook), { t: 2 });
  assert.throws(() => notebook.remove(1), /no such note/);
  restore(notebook, 1);
  const kept = notebook.all().map(({ id, title, text, tags }) => ({ id, title, text, tags }));
  assert.deepEqual(kept, notes);
  assert.deepEqual(listTrash(notebook), []);
  assert.throws(() => restore(notebook, 1), /no such note/);
});

test("a taken title keeps the note in the trash", () => {
  const { notebook } = setup();
  notebook.remove(1);
  notebook.add("a", "new");
  assert.throws(() => restore(notebook, 1), /title in use/);
  assert.deepEqual(listTrash(notebook), [1]);
});

test("a backup keeps the trash, its times and its ids", () => {
  const { clock, notebook } = setup();
  for (const id of [2, 3, 1]) {
    notebook.remove(id);
    clock.time += DAY;
  }
  const loaded = load(save(notebook), () => clock.time);
  assert.deepEqual(listTrash(loaded), [1, 3, 2]);
  assert.equal(loaded.add("D", ""), 4);
  assert.equal(purge(loaded, 2), 2);
  assert.deepEqual(listTrash(loaded), [1]);
  assert.throws(() => restore(loaded, 2), /no such note/);
});
