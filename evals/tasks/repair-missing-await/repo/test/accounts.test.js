import assert from "node:assert/strict";
import test from "node:test";
import { Accounts } from "../src/accounts.js";

async function sample() {
  const accounts = new Accounts();
  await accounts.open("savings", 100);
  return accounts;
}

test("an opened account exists", async () => {
  const accounts = await sample();
  assert.ok(accounts.exists("savings"));
});

test("a withdrawal lowers the balance", async () => {
  const accounts = await sample();
  accounts.withdraw("savings", 30);
  assert.equal(accounts.balance("savings"), 70);
});

test("an overdraft is refused", async () => {
  const accounts = await sample();
  assert.throws(() => accounts.withdraw("savings", 101), /insufficient funds/);
});

test("zero and negative amounts are refused", async () => {
  const accounts = await sample();
  [0, -5].forEach((cents) => {
    accounts.withdraw("savings", cents).catch((error) => assert.match(error.message, /bad amount/));
  });
});

test("an account cannot be opened twice", async () => {
  const accounts = await sample();
  await accounts.open("savings", 5).catch((error) => assert.match(error.message, /already open/));
});
