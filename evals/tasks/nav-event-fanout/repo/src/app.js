import { Bus } from "./bus.js";
import { EVENTS } from "./events.js";
import * as customer from "./listeners/customer.js";
import * as finance from "./listeners/finance.js";
import * as warehouse from "./listeners/warehouse.js";

const MODULES = { customer, finance, warehouse };

export function createApp(db, { disabled = ["registerLoyalty"] } = {}) {
  const bus = new Bus();
  for (const module of Object.values(MODULES)) {
    for (const [name, register] of Object.entries(module)) {
      if (name.startsWith("register") && !disabled.includes(name)) register(bus, db);
    }
  }
  return {
    place: (order) => bus.emit(EVENTS.placed, order),
    refund: (order) => bus.emit(EVENTS.refund, order),
  };
}
