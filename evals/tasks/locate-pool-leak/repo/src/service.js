import { collect, map, some } from "./iterate.js";
import { count, scan, update } from "./queries.js";

const ownedBy = (owner) => (row) => row.owner === owner;

export async function dashboard(pool, owner) {
  return { tickets: await count(pool, ownedBy(owner)) };
}

export async function reopen(pool, id) {
  return update(pool, id, { state: "open" });
}

export async function download(pool, owner) {
  const lines = map(scan(pool, ownedBy(owner)), (row) => `${row.id},${row.state}`);
  return (await collect(lines)).join("\n");
}

export async function remind(pool, owner) {
  const states = map(scan(pool, ownedBy(owner)), (row) => row.state);
  return { send: await some(states, (state) => state === "late") };
}
