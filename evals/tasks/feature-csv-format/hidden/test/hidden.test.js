import assert from "node:assert/strict";
import test from "node:test";
import { download } from "../src/download.js";
import "../src/formats/csv.js";
import { render } from "../src/report.js";

const a = { key: "a", title: "A" };
const b = { key: "b", title: "B" };
const csv = (columns, rows) => render({ columns, rows }, "csv");

test("quotes only what needs it", () => {
  const rows = ["x y", "x,y", 'a "b" c', "x\ny", "x\ry"].map((value) => ({ a: value }));
  assert.equal(csv([a], rows), 'A\r\nx y\r\n"x,y"\r\n"a ""b"" c"\r\n"x\ny"\r\n"x\ry"\r\n');
  assert.equal(csv([{ key: "a", title: "Cost, net" }], []), '"Cost, net"\r\n');
});

test("empty and falsy values", () => {
  assert.equal(csv([a, b], [{ b: false, a: 0 }, { a: null }]), "A,B\r\n0,false\r\n,\r\n");
});

test("formats present values, then quotes them", () => {
  const money = { ...b, format: (value) => value.toFixed(2).replace(".", ",") };
  assert.equal(csv([a, money], [{ b: 0 }, { a: 1, b: null }]), 'A,B\r\n,"0,00"\r\n1,\r\n');
});

test("downloads as text/csv", () => {
  const { type, filename, body } = download({ name: "q1", columns: [a], rows: [] }, "csv");
  assert.deepEqual([type, filename, body], ["text/csv", "q1.csv", "A\r\n"]);
});
