// The list of runs. Rows are kept between polls, and only those that changed are drawn again.

import { button, el, fill, icon, stat } from "./dom.js";
import { ago, date, folderName, isWorking, label, need, title, tone } from "./words.js";

/** @typedef {import("./types.js").Run} Run */

const GROUPS = ["Needs you", "In progress", "Done"];

/** @param {Run} run */
export function groupOf(run) {
  if (need(run)) return 0;
  const waits = ["queued", "waiting_quota", "waiting_approval"].includes(run.status);
  return !run.disposal && (waits || isWorking(run)) ? 1 : 2;
}

export class RunList {
  /** @type {Run[]} */
  runs = [];
  selected = "";
  /** @type {Map<string, {link: HTMLAnchorElement, drawn: string}>} */
  rows = new Map();
  /** @type {HTMLAnchorElement[]} */
  shown = [];
  groups = GROUPS.map((name) => {
    const total = el("span", "count");
    const rows = el("div");
    const section = el("section", { "aria-label": name }, el("h2", {}, name, total), rows);
    return { section, total, rows };
  });
  nothing = el("p", "empty");

  /**
   * @param {HTMLElement} root
   * @param {HTMLInputElement} filter
   * @param {() => void} showOlder
   */
  constructor(root, filter, showOlder) {
    this.filter = filter;
    this.older = button("Show older runs", "older", showOlder);
    fill(root, ...this.groups.map((group) => group.section), this.nothing, this.older);
    filter.addEventListener("input", () => this.draw());
    filter.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      this.shown[0]?.focus();
    });
    root.addEventListener("keydown", (event) => this.move(event));
    root.addEventListener("focusin", () => this.placeTabStop());
  }

  /**
   * @param {Run[]} runs
   * @param {boolean} hasOlder
   */
  update(runs, hasOlder) {
    const rank = (/** @type {Run} */ run) => need(run)?.rank ?? Number.MAX_SAFE_INTEGER;
    this.runs = [...runs].sort((a, b) => rank(a) - rank(b));
    this.older.hidden = !hasOlder;
    const ids = new Set(runs.map((run) => run.run_id));
    for (const id of this.rows.keys()) if (!ids.has(id)) this.rows.delete(id);
    this.draw();
  }

  /** @param {string} id */
  select(id) {
    this.rows.get(this.selected)?.link.removeAttribute("aria-current");
    this.selected = id;
    this.draw();
  }

  draw() {
    const focused = document.activeElement;
    const terms = this.filter.value.toLowerCase().split(/\s+/);
    const matching = this.runs.filter((run) => {
      const text = [run.task, run.dir, run.run_id, run.status, label(run)].join(" ").toLowerCase();
      return terms.every((term) => text.includes(term));
    });
    this.shown = this.groups.flatMap(({ section, total, rows }, group) => {
      const links = matching.filter((run) => groupOf(run) === group).map((run) => this.row(run));
      section.hidden = !links.length;
      fill(total, `${links.length}`);
      const wanted = new Set(/** @type {Element[]} */ (links));
      for (const row of [...rows.children]) if (!wanted.has(row)) row.remove();
      let next = rows.firstElementChild;
      for (const link of links) {
        if (link === next) next = link.nextElementSibling;
        else rows.insertBefore(link, next);
      }
      return links;
    });
    // A row that moves loses the focus.
    this.shown.find((link) => link === focused)?.focus({ preventScroll: true });
    this.rows.get(this.selected)?.link.setAttribute("aria-current", "page");
    this.placeTabStop();
    this.nothing.hidden = matching.length > 0;
    fill(this.nothing, this.runs.length ? "No run matches." : "No runs yet.");
  }

  /** @param {Run} run */
  row(run) {
    const row = this.rows.get(run.run_id) ?? {
      link: el("a", { class: "row", href: `#/runs/${run.run_id}` }),
      drawn: "",
    };
    this.rows.set(run.run_id, row);
    const state = [run.updated_at, label(run), ago(run.updated_at)].join();
    if (row.drawn === state) return row.link;
    row.drawn = state;
    const kind = run.kind === "child" ? " · sub-agent" : "";
    const where = `${label(run)} · ${folderName(run.dir)}${kind}`;
    fill(
      row.link,
      icon(tone(run)),
      el("span", "title clip", title(run)),
      el("time", { datetime: run.updated_at, title: date(run.updated_at) }, ago(run.updated_at)),
      el("span", "where clip", where),
      run.diff.length > 0 && stat(run.diff),
    );
    return row.link;
  }

  /** The whole list is one stop for Tab, and the arrows move within it. */
  placeTabStop() {
    const stop =
      this.shown.find((link) => link === document.activeElement) ??
      this.shown.find((link) => link.hasAttribute("aria-current")) ??
      this.shown[0];
    for (const link of this.shown) {
      const index = link === stop ? "0" : "-1";
      if (link.getAttribute("tabindex") !== index) link.setAttribute("tabindex", index);
    }
  }

  /** @param {KeyboardEvent} event */
  move(event) {
    const at = this.shown.findIndex((link) => link === event.target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: this.shown.length - 1 }[
      event.key
    ];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    (to < 0 ? this.filter : this.shown[to])?.focus();
  }
}
