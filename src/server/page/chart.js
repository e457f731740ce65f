// Tokens and cost as they add up over a run's time.

import { el, fill, svg } from "./dom.js";
import { clock, dollars, thousands } from "./words.js";

const WIDTH = 240;
const HEIGHT = 48;
const MARGIN = 3;

export class Chart {
  root = el("section", { class: "charts", "aria-label": "Spending", hidden: "" });
  /** @type {{at: number, tokens: number, cost: number}[]} */
  points = [];

  /** @param {import("./types.js").Entry} entry */
  add(entry) {
    if (entry.type === "started" && !this.points.length) {
      this.points.push({ at: entry.at, tokens: 0, cost: 0 });
    }
    if (entry.type !== "model_replied" && entry.type !== "compacted") return;
    const { tokens, cost } = this.points.at(-1) ?? { tokens: 0, cost: 0 };
    this.points.push({
      at: entry.at,
      tokens: tokens + entry.usage.input + entry.usage.output,
      cost: cost + (entry.cost_usd ?? 0),
    });
  }

  draw() {
    const [first, last] = [this.points[0], this.points.at(-1)];
    if (!last?.tokens) return;
    this.root.hidden = false;
    fill(
      this.root,
      this.figure("tokens", "Tokens", thousands(last.tokens)),
      last.cost > 0 && this.figure("cost", "Cost", dollars(last.cost)),
      el("p", "axis", el("time", {}, clock(first.at)), el("time", {}, clock(last.at))),
    );
  }

  /**
   * @param {"tokens" | "cost"} key
   * @param {string} name
   * @param {string} total
   */
  figure(key, name, total) {
    const [first, last] = [this.points[0], this.points[this.points.length - 1]];
    // Steps, not slopes: nothing is spent between two replies.
    const steps = this.points.map((point) => {
      const x = ((point.at - first.at) / (last.at - first.at || 1)) * (WIDTH - 2 * MARGIN);
      const y = HEIGHT - (point[key] / last[key]) * (HEIGHT - MARGIN);
      return `H${x.toFixed(1)}V${y.toFixed(1)}`;
    });
    const line = `M0 ${HEIGHT}${steps.join("")}H${WIDTH}`;
    const picture = svg(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${name} over time, up to ${total}`,
      },
      svg("path", { class: "area", d: `${line}V${HEIGHT}Z` }),
      svg("path", { class: "curve", d: line }),
    );
    return el("figure", key, el("figcaption", {}, name, el("strong", {}, total)), picture);
  }
}
