import { json } from "./formats/json.js";
import { text } from "./formats/text.js";

const FORMATS = { json, text };

export function render(report, format) {
  if (!Object.hasOwn(FORMATS, format)) throw new Error(`unknown format: ${format}`);
  return FORMATS[format](report.columns, report.rows);
}
