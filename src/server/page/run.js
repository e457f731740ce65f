// One run: its heading, what can be done about it, and its timeline, changes and receipt.

import { Actions } from "./actions.js";
import { coalesced, follow, get } from "./api.js";
import { Chart } from "./chart.js";
import { drawDiff } from "./diff.js";
import { button, el, facts, fill, icon, problem } from "./dom.js";
import { drawReceipt } from "./receipt.js";
import { Timeline } from "./timeline.js";
import { count, date, folderName, isOpen, label, span, thousands, title, tone } from "./words.js";

/** @typedef {import("./types.js").Run} Run */

const REFRESH_MS = 150;
const NEAR_END_PX = 60;

export class RunView {
  /** @type {Run | undefined} */
  run;
  seq = 0;
  stream = new AbortController();
  closed = false;
  refreshTimer = 0;
  diffIsStale = true;
  patch = /** @type {string | undefined} */ (undefined);
  receiptDrawn = "";

  heading = el("h1", { tabindex: "-1" }, "Loading…");
  status = el("span", { role: "status" });
  byline = el("span", "muted");
  trouble = el("div", { role: "alert" });
  about = el("div", "stack");
  files = el("span", "count");
  changes = el("div", "stack");
  receipt = el("div", "stack");
  timeline = new Timeline();
  chart = new Chart();

  /**
   * @param {string} id
   * @param {() => void} onChange
   */
  constructor(id, onChange) {
    this.id = id;
    this.path = `/${id}`;
    this.onChange = onChange;
    this.actions = new Actions(this.path, this.refresh);
    const story = el("div", "stack", this.timeline.root, this.actions.composer);
    const aside = el("aside", "stack", this.chart.root, this.about);
    this.tabs = Object.entries({
      Timeline: el("div", "columns", story, aside),
      Changes: this.changes,
      Receipt: this.receipt,
    }).map(([name, panel], index) => {
      const tab = button(name, "", () => this.showTab(index));
      tab.setAttribute("role", "tab");
      panel.setAttribute("role", "tabpanel");
      panel.setAttribute("aria-label", name);
      return { tab, panel };
    });
    this.tabs[1].tab.append(this.files);
    const tablist = el("div", { role: "tablist" }, ...this.tabs.map(({ tab }) => tab));
    tablist.addEventListener("keydown", (event) => this.moveTab(event));
    const panels = this.tabs.map(({ panel }) => panel);
    this.body = el("div", { class: "stack", hidden: "" }, this.actions.root, tablist, ...panels);
    const back = el("a", { class: "back", href: "#/" }, "← All runs");
    const header = el("header", {}, back, this.heading, el("p", {}, this.status, this.byline));
    this.root = el("article", "run stack", header, this.trouble, this.body);
    this.showTab(0);
    this.listen();
    this.refresh();
  }

  close() {
    this.closed = true;
    this.stream.abort();
    clearTimeout(this.refreshTimer);
  }

  /** A browser has few connections for each server, so a hidden tab gives its own back. */
  listen() {
    this.stream.abort();
    if (document.hidden) return;
    this.stream = new AbortController();
    follow(this.path, this.seq, this.stream.signal, (entries) => this.take(entries));
  }

  /** @param {import("./types.js").Entry[]} entries */
  take(entries) {
    const pane = this.root.parentElement;
    const atEnd =
      pane?.scrollTop && pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_END_PX;
    for (const entry of entries) {
      this.seq = entry.seq;
      this.timeline.add(entry);
      this.chart.add(entry);
      this.diffIsStale ||= entry.type === "checkpointed" || entry.type === "move_finished";
    }
    this.chart.draw();
    if (atEnd && this.changes.hidden && this.receipt.hidden) pane.scrollTop = pane.scrollHeight;
    this.refreshTimer ||= setTimeout(() => {
      this.refreshTimer = 0;
      this.refresh();
    }, REFRESH_MS);
  }

  /**
   * A run whose process dies writes no entry, so only the list can tell.
   * @param {Run[]} runs
   */
  compare(runs) {
    const listed = runs.find((run) => run.run_id === this.id);
    if (listed && (listed.status !== this.run?.status || this.trouble.firstChild)) this.refresh();
  }

  refresh = coalesced(async () => {
    if (this.closed) return;
    try {
      this.draw(await get(this.path));
      await this.loadDiff();
      fill(this.trouble);
    } catch (error) {
      if (!this.run) fill(this.heading, `Run ${this.id}`);
      fill(this.trouble, problem(error));
    }
  });

  /** @param {Run} run */
  draw(run) {
    const before = this.run && label(this.run);
    this.run = run;
    this.body.hidden = false;
    if (before !== label(run)) {
      fill(this.heading, title(run));
      fill(this.status, el("span", `pill ${tone(run)}`, icon(tone(run)), label(run)));
      if (before) this.onChange();
    }
    const effort = [count(run.steps, "step"), span(run.work_ms)];
    fill(this.byline, [folderName(run.dir), `run ${run.run_id}`, ...effort].join(" · "));
    fill(this.files, run.diff.length > 0 && `${run.diff.length}`);
    fill(this.about, plan(run), details(run));
    this.actions.update(run);
    const state = JSON.stringify(run);
    if (state !== this.receiptDrawn) fill(this.receipt, ...drawReceipt(run));
    this.receiptDrawn = state;
  }

  async loadDiff() {
    if (this.changes.hidden || !this.diffIsStale) return;
    this.diffIsStale = false;
    /** @type {import("./types.js").Diff} */
    const diff = await get(`${this.path}/diff`).catch((error) => {
      this.diffIsStale = true;
      throw error;
    });
    if (diff.patch !== this.patch) fill(this.changes, ...drawDiff(diff));
    this.patch = diff.patch;
  }

  /** @param {number} chosen */
  showTab(chosen) {
    this.tabs.forEach(({ tab, panel }, index) => {
      tab.setAttribute("aria-selected", `${index === chosen}`);
      tab.tabIndex = index === chosen ? 0 : -1;
      panel.hidden = index !== chosen;
    });
    if (!this.changes.hidden) this.refresh();
  }

  /** @param {KeyboardEvent} event */
  moveTab(event) {
    const step = { ArrowRight: 1, ArrowLeft: this.tabs.length - 1 }[event.key];
    if (!step) return;
    const to = (this.tabs.findIndex(({ tab }) => tab === event.target) + step) % this.tabs.length;
    this.showTab(to);
    this.tabs[to].tab.focus();
  }
}

/** @param {Run} run */
function plan(run) {
  const tones = /** @type {const} */ ({ todo: "idle", doing: "warn", done: "good" });
  const items = run.plan.map(({ step, status }) =>
    el("li", { class: "line", title: status }, icon(tones[status]), step),
  );
  return items.length > 0 && el("section", {}, el("h2", {}, "Plan"), el("ul", {}, ...items));
}

/** @param {Run} run */
function details(run) {
  const { input, cached, output } = run.usage;
  return el(
    "section",
    {},
    el("h2", {}, "Details"),
    facts([
      ["Started", date(run.created_at)],
      ["Model", run.model.startsWith("replay/") ? "Replayed, no model" : run.model],
      ["Input", input > 0 && `${thousands(input)} tokens (${thousands(cached)} cached)`],
      ["Output", output > 0 && `${thousands(output)} tokens`],
      ["Calls", `${run.tool_calls}`],
      ["Folder", run.dir],
      ["Branch", isOpen(run) && run.branch],
    ]),
  );
}
