// How runs, calls and figures are put into words. It follows the terminal's wording.

/** @typedef {import("./types.js").Run} Run */
/** @typedef {import("./dom.js").Tone} Tone */

/** @type {Record<string, string>} */
const REASONS = {
  checks_failed: "checks fail",
  already_failing: "checks that failed at the start still fail",
  no_checks: "no test ran, so nothing shows that it works",
  no_changes: "nothing was changed",
  tests_changed: "the checks demand less than before",
  not_covered: "no check exercised a part of the change",
  skipped: "checks were skipped",
  loop: "the model kept repeating itself",
  denials: "call after call was denied",
  crashed: "its process is gone",
};

/**
 * The verdicts that a person's word settles, with the name of the button.
 * @type {Record<string, string>}
 */
export const APPROVALS = {
  tests_changed: "Accept changed tests",
  already_failing: "Accept old failures",
  not_covered: "Accept unchecked files",
};

/** @param {string} name */
export const spaced = (name) => name.replaceAll("_", " ");
/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @param {string} path */
export const folderName = (path) => path.split("/").pop() || path;
/** @param {string} status */
export const statusName = (status) => sentence(status.replace("_", " for "));
/** @param {Run} run */
export const title = (run) => run.task.trim().split("\n")[0] || "Conversation";
/** @param {Run} run */
export const inPlace = (run) => run.workdir === run.dir;
/** @param {{status: string}} run */
export const isWorking = ({ status }) =>
  ["preparing", "thinking", "acting", "verifying"].includes(status);
/** @param {Run} run */
export const isOpen = (run) => !run.disposal && run.status !== "cancelled" && run.kind !== "child";

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Why a run waits for a person, the most pressing first; nothing if it does not.
 * @param {Run} run
 * @returns {{rank: number, label: string} | undefined}
 */
export function need(run) {
  if (!isOpen(run)) return undefined;
  const unapplied = run.diff.length > 0 && !inPlace(run);
  /** @type {[boolean, string][]} */
  const needs = [
    [run.status === "waiting_approval" && !!run.request, "Waiting for approval"],
    [run.reason === "tests_changed", "Changed tests"],
    [run.status === "finished" && unapplied, "Ready to apply"],
    [run.status === "unverified" && unapplied, "Unverified"],
    [run.status === "stopped", "Stopped"],
    [run.status === "failed", "Failed"],
    [run.status === "interrupted" && run.kind !== "conversation", "Interrupted"],
  ];
  const rank = needs.findIndex(([holds]) => holds);
  return rank < 0 ? undefined : { rank, label: needs[rank][1] };
}

/** @param {Run} run */
export function label(run) {
  if (run.status === "waiting_approval" && !run.request) return "Ready to resume";
  return need(run)?.label ?? statusName(run.disposal ?? run.status);
}

/**
 * @param {{status: string, disposal?: string | null}} run
 * @returns {Tone}
 */
export function tone(run) {
  if (run.disposal) return run.disposal === "applied" ? "good" : "idle";
  if (["finished", "answered"].includes(run.status)) return "good";
  if (["queued", "cancelled"].includes(run.status)) return "idle";
  if (run.status === "failed") return "bad";
  return isWorking(run) ? "busy" : "warn";
}

/** @param {{status: string, reason?: string | null, message?: string | null}} ending */
export function meaning({ status, reason, message }) {
  if (status === "finished") return "the checks pass";
  if (reason && reason in REASONS) return REASONS[reason];
  if (status === "stopped") return `the budget for ${spaced(reason ?? "time")} is spent`;
  return message ?? "";
}

/** @param {import("./types.js").Counts | null} [tests] */
export function counts(tests) {
  const kinds = /** @type {const} */ (["failed", "passed", "skipped"]);
  return kinds.flatMap((kind) => (tests?.[kind] ? `${tests[kind]} ${kind}` : [])).join(", ");
}

/** @param {number} ms */
export function span(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 10) return `${(Math.max(ms, 0) / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
/** @param {string} time */
export const date = (time) => DATE.format(Date.parse(time));
/** @param {number} at */
export const clock = (at) => CLOCK.format(at);

/** @param {number} number */
export function thousands(number) {
  if (number < 1000) return `${number}`;
  return number < 1e6 ? `${(number / 1e3).toFixed(1)}k` : `${(number / 1e6).toFixed(2)}M`;
}

/** @param {number} cost */
export const dollars = (cost) => `$${cost.toFixed(cost < 1 ? 3 : 2)}`;

/**
 * Spells out the characters that could hide or reorder what a person is asked to judge.
 * @param {string} text
 */
export function visible(text) {
  const spell = (/** @type {string} */ char) => `\\u{${char.codePointAt(0)?.toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, spell);
}

/**
 * A call's arguments by name. The model may have written anything.
 * @param {string} json
 * @returns {[string, string][]}
 */
export function argumentsOf(json) {
  try {
    const parsed = JSON.parse(json);
    if (typeof parsed !== "object") return [["arguments", visible(json)]];
    return Object.entries(parsed).map(([name, value]) => [
      visible(name),
      visible(typeof value === "string" ? value : JSON.stringify(value, null, 2)),
    ]);
  } catch {
    return [["arguments", visible(json)]];
  }
}

/**
 * What a call is about, for one line.
 * @param {string} json
 */
export function subject(json) {
  const given = new Map(argumentsOf(json));
  if (given.has("pattern") && given.has("path")) {
    return `${given.get("pattern")} in ${given.get("path")}`;
  }
  const names = ["command", "pattern", "path", "url", "query", "task", "question", "name", "text"];
  return names.map((name) => given.get(name)).find(Boolean) ?? "";
}
