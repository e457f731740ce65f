// The evidence for a run: which checks ran on which tree, and what they showed.

import { get } from "./api.js";
import { button, el, facts, fill, icon, output, problem, stat } from "./dom.js";
import { counts, meaning, sentence, spaced, statusName, tone } from "./words.js";

/** @typedef {import("./types.js").Run} Run */
/** @typedef {import("./dom.js").Child} Child */

const GROUPS = /** @type {const} */ (["fixed", "newly_failing", "already_failing", "flaky"]);

/**
 * @param {import("./dom.js").Tone} mark
 * @param {Child[]} text
 */
const line = (mark, ...text) => el("div", "line", icon(mark), ...text);

/** @param {import("./types.js").Check} check */
function drawCheck(check) {
  const tolerated = check.status === "fail" && check.no_worse && (check.advisory || check.accepted);
  const blocks = check.status === "fail" && !tolerated;
  const outcome = tolerated ? "fails, no worse than before" : counts(check.counts) || check.status;
  const mark = check.status === "pass" ? "good" : blocks ? "bad" : "idle";
  return el(
    "li",
    "stack",
    line(mark, el("span", "path grow", check.command), el("span", "muted", outcome)),
    check.added && el("p", "muted", "The model added this check."),
    facts(GROUPS.map((group) => [sentence(spaced(group)), check[group]?.join("\n")])),
    check.status !== "pass" && check.evidence && output(check.evidence),
  );
}

/**
 * @param {string} name
 * @param {HTMLElement[]} items
 */
function box(name, items) {
  return items.length > 0 && el("section", "box", el("h2", {}, name), el("ul", {}, ...items));
}

/**
 * @param {Run} run
 * @param {HTMLElement} fallback shows the text if the browser keeps its clipboard to itself
 */
function copyButton(run, fallback) {
  const name = "Copy as Markdown";
  const copy = button(name, "", async () => {
    try {
      const { markdown } = await get(`/${run.run_id}/receipt`);
      await navigator.clipboard.writeText(markdown).then(
        () => fill(copy, "Copied"),
        () => fill(fallback, el("p", "muted", "Copy it from here:"), output(markdown)),
      );
      setTimeout(() => fill(copy, name), 2000);
    } catch (error) {
      fill(fallback, problem(error));
    }
  });
  copy.setAttribute("aria-live", "polite");
  return copy;
}

/**
 * @param {Run} run
 * @returns {Child[]}
 */
export function drawReceipt(run) {
  const fallback = el("div", { role: "alert" });
  const headline = [statusName(run.status), meaning(run)].filter(Boolean).join(": ");
  const verdict = line(tone({ status: run.status }), el("strong", {}, headline));
  const checks = run.checks.map(drawCheck);
  if (run.new_tests_fail_without_change !== null) {
    const proof = run.new_tests_fail_without_change
      ? line("good", "The new tests fail without the change")
      : line("warn", "The new tests pass without the change too");
    checks.push(el("li", {}, proof));
  }
  const warnings = (/** @type {string[]} */ texts) =>
    texts.map((text) => el("li", {}, line("warn", text)));
  const files = run.diff.map((file) =>
    el("li", "line", el("span", "path grow", file.path), stat([file])),
  );
  return [
    el("div", "buttons spread", verdict, copyButton(run, fallback)),
    fallback,
    box("Checks", checks) || el("p", "muted", "No checks have run on its latest changes."),
    box("Changed tests", warnings(run.test_changes)),
    box("No build or test exercised these", warnings(run.not_covered)),
    box("Files", files),
    box("Not on the branch, though applying brings them", warnings(run.not_on_branch)),
    box("Notes", warnings(run.notes)),
    box("The model's last words", run.answer ? [el("li", "text", run.answer)] : []),
    run.tree && el("p", "muted", "The checks ran on tree ", el("code", {}, run.tree), "."),
  ];
}
