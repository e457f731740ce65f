/** Earlier jobs come first, and ties keep the order in which they were scheduled. */
export function byDueTime(a, b) {
  return a.due - b.due || a.sequence - b.sequence;
}
