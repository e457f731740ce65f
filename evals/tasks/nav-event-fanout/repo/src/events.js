export const EVENTS = {
  placed: "order.placed",
  refunded: "order.refunded",
  refund: "order.refund.approved",
  cardPayout: "payout.card",
  creditPayout: "payout.credit",
  released: "stock.released",
};
