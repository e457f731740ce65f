import { EVENTS } from "../events.js";

export function registerLoyalty(bus, db) {
  bus.on(EVENTS.refund, (order) => void db.insert("loyalty_points", order));
}

export function registerMessages(bus, db) {
  bus.on(EVENTS.refunded, (order) => void db.insert("emails", order));
  bus.on("*.credit", (order) => void db.insert("notifications", order));
  bus.on("stock.*", (order) => void db.insert("wishlist_alerts", order), 5);
}
