const CUTOFF_HOUR = 15;
const DAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];

function isWeekend(date) {
  return date.getUTCDay() === 0 || date.getUTCDay() === 6;
}

/** Midnight UTC at the start of the day on which an order leaves the warehouse. */
export function dispatchDay(orderedAt) {
  const day = new Date(orderedAt);
  day.setUTCHours(0, 0, 0, 0);
  if (orderedAt.getUTCHours() >= CUTOFF_HOUR) day.setUTCDate(day.getUTCDate() + 1);
  while (isWeekend(day)) day.setUTCDate(day.getUTCDate() + 1);
  return day;
}

export function label(orderedAt) {
  const day = dispatchDay(orderedAt);
  return `Ships ${DAYS[day.getUTCDay()]} ${day.toISOString().slice(0, 10)}`;
}
