// A git patch as a table for each file, with line numbers.

import { el, stat } from "./dom.js";
import { count, visible } from "./words.js";

/** @typedef {{kind: string, before?: number, after?: number, text: string}} Line */
/** @typedef {{path: string, remarks: string[], lines: Line[]}} FileDiff */

/** Files beyond this many lines in all start closed, and are drawn when opened. */
const OPEN_LINES_MAX = 1500;
const REMARK = /^(new file|deleted file|(old|new) mode|rename|Binary files|GIT binary patch)/;
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", " ": "same" };
/** @type {Record<string, string>} */
const SIGNS = { added: "+", removed: "−" };

/**
 * Git quotes an unusual name, with its bytes in octal.
 * @param {string} header the line after "diff --git "
 */
function pathOf(header) {
  const quoted = header.match(/ "b\/(.*)"$/)?.[1];
  if (!quoted) return header.match(/^a\/(.*) b\/\1$/)?.[1] ?? header.replace(/.* b\//, "");
  return quoted.replace(/(\\[0-7]{3})+|\\(["\\])/g, (run, _, char) => {
    if (char) return char;
    const bytes = run.split("\\").slice(1);
    return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => parseInt(byte, 8)));
  });
}

/** @param {string} patch */
function parse(patch) {
  /** @type {FileDiff[]} */
  const files = [];
  let [before, after] = [0, 0];
  for (const text of patch.split(/\r?\n/)) {
    const file = files.at(-1);
    const hunk = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (text.startsWith("diff --git ")) {
      files.push({ path: pathOf(text.slice("diff --git ".length)), remarks: [], lines: [] });
    } else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file?.lines.push({ kind: "hunk", text });
    } else if (!file?.lines.length) {
      if (REMARK.test(text)) file?.remarks.push(text.replace(/ mode 100644$/, ""));
    } else if (text.startsWith("\\")) {
      file.lines.push({ kind: "hunk", text: text.slice(2) });
    } else if (text) {
      const kind = KINDS[text[0]];
      file.lines.push({
        kind,
        before: kind === "added" ? undefined : before++,
        after: kind === "removed" ? undefined : after++,
        text: text.slice(1),
      });
    }
  }
  return files;
}

/** @param {FileDiff} file */
function table({ path, lines }) {
  if (!lines.length) return el("p", "empty", "No lines to show.");
  const body = el("tbody");
  for (const { kind, before, after, text } of lines) {
    const numbers = [before, after].map((number) => el("td", "number", `${number ?? ""}`));
    const code = el("td", "code", visible(text));
    body.append(el("tr", kind, ...numbers, el("td", "sign", SIGNS[kind]), code));
  }
  return el("table", { "aria-label": path }, body);
}

/** @param {import("./types.js").Diff} diff */
export function drawDiff({ patch, files }) {
  if (!patch) return [el("p", "empty", "No changes as of the last checkpoint.")];
  let room = OPEN_LINES_MAX;
  const sections = parse(patch).map((file) => {
    const total = (/** @type {string} */ kind) =>
      file.lines.filter((line) => line.kind === kind).length;
    const summary = el(
      "summary",
      {},
      el("span", "path", visible(file.path)),
      el("span", "muted grow", file.remarks.join(", ")),
      stat([{ added: total("added"), removed: total("removed") }]),
    );
    const section = el("details", "file", summary);
    section.addEventListener("toggle", () => section.append(table(file)), { once: true });
    section.open = file.lines.length <= room;
    if (section.open) room -= file.lines.length;
    return section;
  });
  return [el("p", "buttons muted", count(files.length, "changed file"), stat(files)), ...sections];
}
