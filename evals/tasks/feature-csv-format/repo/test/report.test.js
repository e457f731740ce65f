import assert from "node:assert/strict";
import test from "node:test";
import { download } from "../src/download.js";
import { render } from "../src/report.js";

const report = {
  name: "costs",
  columns: [
    { key: "item", title: "Item" },
    { key: "cents", title: "Cost", format: (cents) => (cents / 100).toFixed(2) },
  ],
  rows: [{ item: "Paper", cents: 450 }, { item: "Ink" }],
};

test("text lines up the columns", () => {
  assert.equal(render(report, "text"), "Item   Cost\nPaper  4.50\nInk    -\n");
});

test("downloads are named after the format", () => {
  assert.equal(download(report, "json").filename, "costs.json");
  assert.equal(download(report, "text").filename, "costs.txt");
});

test("an unknown format is refused", () => {
  assert.throws(() => render(report, "pdf"), /unknown format/);
});
