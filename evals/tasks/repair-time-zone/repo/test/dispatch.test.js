import assert from "node:assert/strict";
import test from "node:test";
import { dispatchDay, label } from "../src/dispatch.js";

test("an order just before the cutoff leaves the same day", () => {
  const day = dispatchDay(new Date(2024, 2, 5, 14, 59));
  assert.deepEqual(day, new Date(2024, 2, 5));
});

test("an order at the cutoff leaves the next day", () => {
  const day = dispatchDay(new Date("2024-03-05T15:00:00"));
  assert.equal(day.getDate(), 6);
});

test("a late order on Friday waits for Monday", () => {
  const day = dispatchDay(new Date("2024-03-08T16:00:00Z"));
  assert.equal(day.toDateString(), "Mon Mar 11 2024");
});

test("an order on Sunday waits for Monday", () => {
  const day = dispatchDay(new Date("2024-03-10T09:00:00Z"));
  assert.equal(day.getDay(), 1);
});

test("a late order at the end of the year leaves in January", () => {
  const day = dispatchDay(new Date("2024-12-31T23:30:00Z"));
  assert.equal(day.getFullYear(), 2025);
});

test("the label names the day", () => {
  assert.equal(label(new Date("March 7, 2024 10:00")), "Ships Thu 2024-03-07");
});
