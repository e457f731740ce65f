function cell(column, row) {
  const value = row[column.key];
  if (value === null || value === undefined) return "-";
  return String(column.format ? column.format(value) : value);
}

export function text(columns, rows) {
  const table = [
    columns.map((column) => column.title),
    ...rows.map((row) => columns.map((column) => cell(column, row))),
  ];
  const widths = columns.map((_, at) => Math.max(...table.map((line) => line[at].length)));
  const pad = (line) => line.map((field, at) => field.padEnd(widths[at])).join("  ");
  return table.map((line) => `${pad(line).trimEnd()}\n`).join("");
}
