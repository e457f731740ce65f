// What a person can do about a run as it stands, and how the server answered.

import { Refusal, post } from "./api.js";
import { button, confirmed, el, facts, fill, onSubmit, output, problem, whileBusy } from "./dom.js";
import * as words from "./words.js";

/** @typedef {import("./types.js").Run} Run */
/** @typedef {import("./dom.js").Child} Child */

/**
 * For each budget: its field in the API, its unit, a larger amount, and the unit's size.
 * @type {Record<string, (run: Run) => [string, string, number, number]>}
 */
const BUDGETS = {
  steps: (run) => ["max_steps", "steps", Math.max(run.steps, 10) * 2, 1],
  tool_calls: (run) => ["max_tool_calls", "calls", Math.max(run.tool_calls, 10) * 2, 1],
  tokens: ({ usage }) => ["max_tokens", "tokens", Math.max(usage.input + usage.output, 1e4) * 2, 1],
  cost: (run) => ["max_cost", "dollars", Math.ceil(Math.max(run.cost_usd ?? 0, 0.5) * 2), 1],
  time: (run) => ["max_seconds", "minutes", Math.floor(run.work_ms / 30_000) + 5, 60],
};

export class Actions {
  panel = el("section", { "aria-label": "Next step", tabindex: "-1" });
  outcome = el("div", { role: "alert" });
  root = el("div", "stack", this.panel, this.outcome);
  drawn = "";

  /**
   * @param {string} path of the run
   * @param {() => Promise<void>} refresh
   */
  constructor(path, refresh) {
    this.path = path;
    this.refresh = refresh;
    const trouble = el("div", { role: "alert" });
    const text = el("textarea", {
      name: "text",
      rows: "2",
      required: "",
      "aria-label": "Follow-up message",
      placeholder: "Send a follow-up message",
    });
    const note = el("span", "muted", "It reads this before its next step.");
    const footer = el("div", "buttons spread", note, el("button", {}, "Send"));
    this.composer = el("form", "composer stack", text, trouble, footer);
    onSubmit(this.composer, async (field) => {
      try {
        await post(`${path}/message`, { text: field("text") });
        this.composer.reset();
        fill(trouble);
        fill(note, "Sent. It shows above once the run has read it.");
      } catch (error) {
        fill(trouble, problem(error));
      }
      await refresh();
    });
  }

  /**
   * Draws only when the choices change, so that a half-written note survives.
   * @param {Run} run
   */
  update(run) {
    this.composer.hidden = !words.isOpen(run);
    const working = words.isWorking(run);
    const { status, reason, request, disposal, diff, resume_at } = run;
    const shown = [status, reason, request, disposal, diff, resume_at, run.unfinished];
    // A question shows before the run has parked on it, and stays the same when it does.
    const question = !disposal && !run.unfinished && request;
    const state = JSON.stringify(question || working || shown);
    this.panel.className = `panel stack ${words.tone(run)}`;
    if (state === this.drawn) return;
    this.drawn = state;
    const hadFocus = this.root.contains(document.activeElement);
    if (working) fill(this.outcome);
    this.panel.hidden = run.kind === "child";
    if (disposal || run.unfinished) fill(this.panel, this.wayBack(run));
    else fill(this.panel, ...(request ? this.question(request) : this.choices(run)));
    // Not to a button: a second Enter must not approve a request that no one has read.
    const heading = this.root.closest("article")?.querySelector("h1");
    if (hadFocus) (this.panel.hidden ? heading : this.panel)?.focus();
  }

  /**
   * @param {string} verb
   * @param {object} [body]
   */
  send(verb, body = {}) {
    return whileBusy(this.root, async () => {
      try {
        const answer = await post(`${this.path}/${verb}`, body);
        await this.refresh();
        fill(this.outcome, verb === "apply" && applied(answer));
      } catch (error) {
        const canForce = error instanceof Refusal && error.canForce;
        const force = () => this.send(verb, { ...body, force: true });
        fill(this.outcome, problem(error, canForce && button("Apply anyway", "danger", force)));
        await this.refresh();
      }
    });
  }

  /**
   * @param {import("./types.js").Request} request
   * @returns {Child[]}
   */
  question(request) {
    const note = el("input", {
      name: "note",
      autocomplete: "off",
      "aria-label": "Note for the model, if you deny",
      placeholder: "If not, say why (optional)",
    });
    const denial = el("form", "buttons grow", note, el("button", {}, "Deny"));
    onSubmit(denial, (field) => this.send("deny", { note: field("note") || null }));
    const { call } = request;
    const approve = button("Approve", "primary", () => this.send("approve", { call }));
    return [
      el("h2", {}, "Allow this ", el("code", {}, words.visible(request.tool)), " call?"),
      el("p", "muted", `${words.sentence(words.visible(request.reason))} (${request.rule}).`),
      facts(words.argumentsOf(request.arguments).map(([name, value]) => [name, output(value)])),
      el("div", "buttons", approve, denial, this.cancelButton()),
    ];
  }

  /**
   * @param {Run} run
   * @returns {Child[]}
   */
  choices(run) {
    const [headline, detail] = explain(run);
    const atRest = !words.isWorking(run) && run.status !== "queued";
    const pending = !atRest || run.status.startsWith("waiting_");
    const approval = words.APPROVALS[run.reason ?? ""];
    const resumable = /^(stopped|interrupted|failed|waiting_)/.test(run.status);
    const buttons = el(
      "div",
      "buttons",
      !!approval && button(approval, "primary", () => this.send("approve")),
      resumable && this.resumeForm(run),
      !pending && run.diff.length > 0 && this.applyForm(run, !approval && !resumable),
      pending ? this.cancelButton() : this.discardButton(run),
    );
    const doubts = [
      ...run.test_changes,
      ...run.checks.flatMap((check) => check.already_failing ?? []).map((id) => `${id} fails`),
      ...run.not_covered.map((path) => `No build or test exercised ${path}`),
    ];
    const changes = approval ? doubts.map((fact) => el("li", {}, fact)) : [];
    const text = el("div", "grow", el("h2", {}, headline), detail && el("p", "muted", detail));
    if (changes.length) text.append(el("ul", "bullets", ...changes));
    return [el("div", "buttons spread", text, buttons)];
  }

  /** @param {Run} run */
  wayBack({ disposal, unfinished }) {
    const text = unfinished
      ? `The ${unfinished.operation} was cut short. To complete it, run: ${unfinished.command}`
      : `This run was ${disposal}. That can be undone for 30 days.`;
    const undo = button("Undo", "", () => this.send("undo"));
    return el("div", "buttons spread", el("p", "muted grow", text), undo);
  }

  /** @param {Run} run */
  resumeForm(run) {
    const budget = run.status === "stopped" ? BUDGETS[run.reason ?? ""]?.(run) : undefined;
    const form = el("form", "buttons", el("button", "primary", "Resume"));
    if (!budget) {
      onSubmit(form, () => this.send("resume"));
      return form;
    }
    const [name, unit, larger, size] = budget;
    const step = unit === "dollars" ? "0.01" : "1";
    const value = `${larger}`;
    const amount = el("input", { name, type: "number", min: step, step, value, required: "" });
    form.append(el("label", "inline", "with up to", amount, unit));
    onSubmit(form, (field) => this.send("resume", { [name]: Number(field(name)) * size }));
    return form;
  }

  /**
   * @param {Run} run
   * @param {boolean} isNext
   */
  applyForm(run, isNext) {
    const form = el(
      "form",
      "buttons",
      el("button", isNext ? "primary" : "", words.inPlace(run) ? "Keep" : "Apply"),
      el("label", "inline", el("input", { name: "commit", type: "checkbox" }), "and commit"),
    );
    onSubmit(form, (field) => this.send("apply", { commit: !!field("commit") }));
    return form;
  }

  cancelButton() {
    return button("Cancel run", "danger", async () => {
      const consequence = "It ends for good and cannot be resumed. Its changes so far are kept.";
      if (await confirmed("Cancel this run?", consequence, "Cancel run")) this.send("cancel");
    });
  }

  /** @param {Run} run */
  discardButton(run) {
    const consequence = words.inPlace(run)
      ? `It worked in your checkout, so the files in ${run.dir} go back to how they were before it.`
      : "Its worktree and branch are removed. Your checkout stays as it is.";
    return button("Discard", "danger", async () => {
      if (await confirmed("Discard this run?", consequence, "Discard")) this.send("discard");
    });
  }
}

/**
 * @param {Run} run
 * @returns {[string, string]} a headline and a detail
 */
function explain(run) {
  if (words.isWorking(run)) return ["At work", "It goes on if you close this page."];
  if (run.status === "queued") return ["Queued", "It starts when a worker is free."];
  if (run.status === "waiting_approval") return ["Answered, and ready to resume", ""];
  if (run.status === "failed") return ["The run failed", run.message ?? ""];
  if (run.resume_at) return [`Out of quota until ${words.date(run.resume_at)}`, run.message ?? ""];
  const where = words.inPlace(run) ? "in your checkout" : "not yet in your checkout";
  return [
    words.sentence(words.meaning(run)) || words.statusName(run.status),
    run.diff.length ? `${words.count(run.diff.length, "changed file")}, ${where}.` : "",
  ];
}

/** @param {import("./types.js").Applied} result */
function applied({ files, committed, verified, matches_verified_tree, left_uncommitted }) {
  const what = `Applied ${words.count(files.length, "file")}${committed ? " and committed" : ""}.`;
  const doubt = verified
    ? "Your checkout has other changes too, so run the checks again."
    : "No passing checks stand behind these changes.";
  const proof = "Your checkout now holds exactly the tree on which the checks passed.";
  return el(
    "div",
    `notice ${matches_verified_tree ? "good" : "warn"}`,
    el("strong", {}, what),
    el("p", {}, matches_verified_tree ? proof : doubt),
    left_uncommitted.length > 0 &&
      el("p", {}, `Left uncommitted, being mixed with your work: ${left_uncommitted.join(", ")}`),
  );
}
