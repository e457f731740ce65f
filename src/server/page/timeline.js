// A run's journal as a story: what was said, each call with its fate, and the checks.

import { el, facts, fill, icon, output } from "./dom.js";
import * as words from "./words.js";

/** @typedef {import("./types.js").Entry} Entry */
/** @typedef {import("./dom.js").Tone} Tone */
/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, string>} */
const TRIALS = {
  retry: "what failed, again",
  confirm: "again",
  spoiled: "with a changed file spoiled",
  baseline: "before the change",
  baseline_retry: "what fails, before the change",
  baseline_confirm: "before the change",
  old_tests_on_new_code: "old tests, new code",
  new_tests_on_old_code: "new tests, old code",
  clean: "in a clean copy",
};
/** The other trials are comparisons, in which a failure may be good news. */
const DECISIVE = ["current", "clean", "retry", "confirm", "setup"];

/** A tool call or a check, on one line that opens. */
class Action {
  mark = el("span", "mark", icon("idle"));
  state = el("span", "state");
  body = el("div", "body stack");
  started = 0;
  running = false;
  decisive = true;

  /**
   * @param {string} name
   * @param {string} subject
   * @param {() => Child} input drawn when it is first opened
   */
  constructor(name, subject, input) {
    const line = [this.mark, el("strong", {}, name), el("span", "subject clip", subject)];
    this.root = el("details", "action", el("summary", {}, ...line, this.state), this.body);
    this.root.addEventListener("toggle", () => this.body.prepend(input() || ""), { once: true });
  }

  /**
   * @param {Tone} tone
   * @param {string} state
   * @param {Child} [detail]
   */
  show(tone, state, detail) {
    this.running = tone === "busy";
    fill(this.mark, icon(tone));
    fill(this.state, state);
    if (detail) this.body.append(detail);
  }
}

export class Timeline {
  root = el("ol", "timeline");
  /** @type {Map<string, Action>} */
  calls = new Map();
  /** @type {Action | undefined} */
  check;
  /** @type {HTMLElement | undefined} */
  gate;
  step = 0;
  move = "";

  /** @param {Entry} entry */
  add(entry) {
    const note = (/** @type {Tone} */ tone, /** @type {string} */ text) =>
      this.item(entry, icon(tone), text);
    switch (entry.type) {
      case "run_created":
        return entry.run.task && this.said(entry, entry.run.task);
      case "message_sent":
        return this.said(entry, entry.text);
      case "forked":
        return entry.messages.length && note("idle", `Forked from run ${entry.from}`);
      case "model_replied":
        return this.replied(entry);
      case "check_started":
      case "check_finished":
        return this.checked(entry);
      case "noted":
        return note("warn", entry.text);
      case "model_failed":
        return note("warn", `${words.sentence(words.spaced(entry.class))}: ${entry.message}`);
      case "model_switched":
        return note("warn", `Out of quota; going on with ${entry.model}`);
      case "compacted":
        return note("idle", `Shortened the history (${entry.tier})`);
      case "hooks_finished":
        return entry.event === "pre_finish" && entry.output && note("warn", entry.output);
      case "sent_back":
        return note("warn", `Not done (${words.spaced(entry.reason)}); the evidence goes back`);
      case "detour_offered":
        this.calls.get(entry.call)?.show("warn", "needs approval");
        return note("warn", "No one is there to approve that; the model may find another way");
      case "detour_dropped":
        return note("idle", "The model found no other way, so its reply is dropped");
      case "test_changes_accepted":
        return note("good", "You accepted the changed tests");
      case "started":
        return this.settle();
      case "ended": {
        this.settle();
        // The call that asks says so itself.
        if (entry.status === "waiting_approval") return undefined;
        const parts = [words.statusName(entry.status), words.meaning(entry)];
        return note(words.tone(entry), parts.filter(Boolean).join(": "));
      }
      case "move_started":
        if (entry.goal === "apply") this.move = "Applied to your checkout";
        else if (entry.goal === "rollback") this.move = `Rolled back to step ${entry.step}`;
        else if (entry.goal === "discard") this.move = "Discarded";
        else this.move = "Undone";
        this.step = entry.step ?? this.step;
        return undefined;
      case "move_finished":
        return note("good", this.move);
      case "discarded":
        return note("idle", "Discarded");
      default:
        return "call" in entry && this.progressed(entry);
    }
  }

  /**
   * @param {Entry} entry
   * @param {Element} marker
   * @param {Child} heading
   * @param {Child[]} body
   */
  item(entry, marker, heading, ...body) {
    const head = el("div", "head", el("span", {}, heading), el("time", {}, words.clock(entry.at)));
    this.root.append(el("li", {}, el("span", "marker", marker), el("div", {}, head, ...body)));
    this.gate = undefined;
  }

  /**
   * @param {Entry} entry
   * @param {string} text
   */
  said(entry, text) {
    this.item(entry, el("span", "dot you"), el("strong", {}, "You"), el("p", "text you", text));
  }

  /** @param {Entry & {type: "model_replied"}} entry */
  replied(entry) {
    const rows = (entry.calls ?? []).map((call) => {
      const input = () =>
        facts(words.argumentsOf(call.arguments).map(([name, value]) => [name, output(value)]));
      const action = new Action(call.name, words.subject(call.arguments), input);
      this.calls.set(call.id, action);
      return action.root;
    });
    const { input, output: written } = entry.usage;
    const tokens = input ? ` · ${words.thousands(input)} in, ${words.thousands(written)} out` : "";
    const cost = entry.cost_usd ? ` · ${words.dollars(entry.cost_usd)}` : "";
    const name = el("strong", {}, `Step ${++this.step}`);
    const text = entry.text?.trim();
    this.item(
      entry,
      el("span", "dot"),
      el("span", {}, name, el("span", "muted", tokens + cost)),
      text && el("p", "text", text),
      rows.length > 0 && el("div", "actions", ...rows),
    );
  }

  /** @param {Exclude<Extract<Entry, {call: string}>, {type: "detour_offered"}>} entry */
  progressed(entry) {
    const action = this.calls.get(entry.call);
    if (!action) return;
    if (entry.type === "tool_rejected") {
      action.show("bad", "rejected", output(entry.error));
    } else if (entry.type === "tool_decided") {
      const why = `${words.visible(entry.reason)} (${entry.rule})`;
      if (entry.decision === "allow") action.show("idle", "", el("p", "muted", `Allowed: ${why}`));
      else if (entry.decision === "deny") this.decided(action, "bad", "denied", `Denied: ${why}`);
      else this.decided(action, "warn", "waiting for approval", `Asked: ${why}`);
    } else if (entry.type === "ask_answered") {
      const refusal = entry.note ? `You denied it: ${entry.note}` : "You denied it";
      if (entry.answer === "deny") this.decided(action, "bad", "not approved", refusal);
      else this.decided(action, "idle", "approved", "You approved it");
    } else if (entry.type === "tool_started") {
      action.started = entry.at;
      const child = entry.run && el("a", { href: `#/runs/${entry.run}` }, "Open the sub-agent");
      action.show("busy", "running", child);
    } else {
      const ms = action.started ? entry.at - action.started : 0;
      const state = [entry.failed && "failed", ms >= 1000 && words.span(ms)].filter(Boolean);
      const said = entry.output ? output(entry.output) : el("p", "muted", "No output");
      action.show(entry.failed ? "bad" : "good", state.join(" · "), said);
    }
  }

  /**
   * Anything but a plain "allowed" stays in sight below the call.
   * @param {Action} action
   * @param {Tone} tone
   * @param {string} state
   * @param {string} text
   */
  decided(action, tone, state, text) {
    action.show(tone, state);
    action.root.firstElementChild?.append(el("span", "decision", text));
  }

  /** @param {Entry & {type: "check_started" | "check_finished"}} entry */
  checked(entry) {
    if (entry.type === "check_started") {
      if (!this.gate) {
        const gate = el("div", "actions");
        this.item(entry, el("span", "dot"), el("strong", {}, "Checks"), gate);
        this.gate = gate;
      }
      const name = TRIALS[entry.trial] ?? "check";
      this.check = new Action(name, entry.command, () => output(entry.command));
      this.check.decisive = DECISIVE.includes(entry.trial);
      this.check.show("busy", "running");
      this.gate.append(this.check.root);
    } else {
      const verdict = entry.status === "pass" ? "good" : "bad";
      const outcome = words.counts(entry.counts) || entry.status;
      const state = `${outcome} · ${words.span(entry.duration_ms)}`;
      this.check?.show(this.check.decisive ? verdict : "idle", state);
    }
  }

  /** Nothing runs across an ending or a new start. */
  settle() {
    for (const action of [...this.calls.values(), this.check]) {
      if (action?.running) action.show("idle", "interrupted");
    }
  }
}
