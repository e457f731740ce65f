import { Scheduler } from "./src/scheduler.js";

const PLAN = {
  ping: "1s",
  backup: "10m",
  poll: "2s",
  vacuum: "11m",
  digest: "12m",
  flush: "1m",
  sync: "90s",
};

const scheduler = new Scheduler();
for (const [name, delay] of Object.entries(PLAN)) scheduler.schedule(name, delay);
scheduler.postpone("vacuum", "30s");
scheduler.schedule("rotate", "20m");
scheduler.schedule("report", "25m");

try {
  scheduler.drain((name, due) => console.log(`${due} ms: ${name}`));
} catch (error) {
  console.log(`Error: ${error.message}`);
  process.exitCode = 1;
}
