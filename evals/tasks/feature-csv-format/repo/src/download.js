import { render } from "./report.js";

export function download(report, format) {
  const [type, extension] = format === "json" ? ["application/json", "json"] : ["text/plain", "txt"];
  return { type, filename: `${report.name}.${extension}`, body: render(report, format) };
}
