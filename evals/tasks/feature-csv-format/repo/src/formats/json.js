export function json(columns, rows) {
  const pick = (row) => Object.fromEntries(columns.map(({ key }) => [key, row[key] ?? null]));
  return JSON.stringify(rows.map(pick));
}
