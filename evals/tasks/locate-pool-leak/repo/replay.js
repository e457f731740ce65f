import { Pool } from "./src/pool.js";
import * as service from "./src/service.js";

const pool = new Pool(2, [
  { id: 1, owner: "north", state: "open" },
  { id: 2, owner: "south", state: "late" },
  { id: 3, owner: "north", state: "closed" },
]);

const REQUESTS = [
  ["dashboard", "north"],
  ["reopen", 9],
  ["remind", "south"],
  ["download", "south"],
  ["remind", "north"],
  ["reopen", 3],
  ["remind", "south"],
  ["dashboard", "south"],
];

for (const [name, argument] of REQUESTS) {
  try {
    await service[name](pool, argument);
    console.log(`served ${name}`);
  } catch (error) {
    console.log(`failed ${name}: ${error.message}`);
  }
}
