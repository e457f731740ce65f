import { EVENTS } from "../events.js";

export function registerStock(bus, db) {
  bus.on("*.*.approved", (order) => {
    if (order.shipped) db.insert("return_labels", order);
    else bus.emit(EVENTS.released, order);
  });
  bus.on(EVENTS.released, (order) => {
    db.insert("stock_moves", order);
    return order.backordered;
  });
  bus.on("payout.*", (order) => void db.insert("cost_reports", order));
}
