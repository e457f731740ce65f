import assert from "node:assert/strict";
import test from "node:test";
import { Notes } from "../src/notes.js";
import { roleFor } from "../src/shares.js";
import { usage } from "../src/usage.js";

test("moves a folder with its contents", () => {
  const notes = new Notes({ "/docs/a/b": "hello" });
  notes.moveFolder("/docs", "/archive");
  assert.equal(usage(notes, "/archive"), 5);
  assert.throws(() => notes.moveFolder("/archive", "/archive/a"), /into itself/);
});

test("the deepest share decides", () => {
  const shares = [
    { folder: "/docs", role: "edit" },
    { folder: "/docs/legal", role: "read" },
  ];
  assert.equal(roleFor(shares, "/docs/legal/terms"), "read");
});

test("deleting a folder spares its neighbour", () => {
  const notes = new Notes({ "/docs/a": "1", "/docs-old/a": "2" });
  notes.deleteFolder("/docs");
  assert.deepEqual(notes.entries(), [["/docs-old/a", "2"]]);
});
