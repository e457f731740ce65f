import { EVENTS } from "../events.js";

export function registerPayouts(bus, db) {
  bus.on("order.refund.*", (order) => {
    db.insert("ledger", order);
    bus.emit(order.paidWith === "card" ? EVENTS.cardPayout : EVENTS.creditPayout, order);
  });
  bus.on(EVENTS.cardPayout, (order) => {
    db.insert("card_reversals", order);
    bus.emit(EVENTS.refunded, order);
  });
  bus.on(EVENTS.creditPayout, (order) => {
    db.insert("store_credit", order);
    return order.total < 2500;
  });
}

export function registerAudit(bus, db) {
  bus.on("order.*", (order) => void db.insert("order_audit", order));
  bus.on("payout.*", (order) => void db.insert("payout_audit", order), 10);
}

export function attachTax(bus, db) {
  bus.on(EVENTS.refund, (order) => void db.insert("tax_adjustments", order));
}
