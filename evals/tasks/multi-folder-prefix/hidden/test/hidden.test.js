import assert from "node:assert/strict";
import test from "node:test";
import { Notes } from "../src/notes.js";
import { roleFor } from "../src/shares.js";
import { usage } from "../src/usage.js";

const sample = () => new Notes({ "/docs/x/a": "1", "/docs-old/a": "22", "/c++/a": "4444" });
const paths = (notes) => Object.keys(Object.fromEntries(notes.entries())).sort();

test("deleting and usage", () => {
  for (const [folder, size] of Object.entries({ "/docs": 1, "/docs/": 1, "/c++": 4, "/": 7 })) {
    const notes = sample();
    assert.equal(usage(notes, folder), size);
    notes.deleteFolder(folder);
    assert.equal(usage(notes, "/"), 7 - size);
  }
});

test("moving", () => {
  for (const [from, to, moved] of [
    ["/docs", "/docs-2024", "/docs-2024/x/a"],
    ["/docs/", "/$$", "/$$/x/a"],
    ["/docs", "/new/", "/new/x/a"],
    ["/docs/x", "/", "/a"],
  ]) {
    const notes = sample();
    notes.moveFolder(from, to);
    assert.deepEqual(paths(notes), ["/c++/a", "/docs-old/a", moved].sort());
  }
});

test("moving into itself", () => {
  for (const [from, to] of [
    ["/docs", "/docs"],
    ["/docs/", "/docs"],
    ["/docs", "/docs/x"],
    ["/", "/all"],
  ]) {
    assert.throws(() => sample().moveFolder(from, to), /into itself/);
  }
});

test("shares", () => {
  const shares = [
    { folder: "/", role: "list" },
    { folder: "/docs/", role: "edit" },
    { folder: "/docs/x", role: "read" },
    { folder: "/c", role: "own" },
  ];
  const roles = ["/docs/x/a", "/docs/xy/a", "/c++/a", "/c/a"].map((path) => roleFor(shares, path));
  assert.deepEqual(roles, ["read", "edit", "list", "own"]);
});
