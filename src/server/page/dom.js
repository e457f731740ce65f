// Small building blocks. Strings only ever become text nodes, so nothing is parsed as markup.

import { Refusal } from "./api.js";
import { sentence } from "./words.js";

/** @typedef {Node | string | false | null | undefined} Child */

const ICONS = {
  good: "m5.2 8.2 2 2 3.6-4.2",
  bad: "m5.8 5.8 4.4 4.4m0-4.4-4.4 4.4",
  warn: "M8 4.8v3.6M8 11v.1",
  idle: "M5.5 8h5",
  busy: "M8 1.5A6.5 6.5 0 0 1 14.5 8",
};

/** @typedef {keyof typeof ICONS} Tone */

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes or just the classes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Node[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {Tone} tone */
export function icon(tone) {
  return svg(
    "svg",
    { class: `icon ${tone}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("circle", { cx: 8, cy: 8, r: 6.5 }),
    svg("path", { d: ICONS[tone] }),
  );
}

/**
 * @param {string} label
 * @param {string} look
 * @param {() => unknown} action
 */
export function button(label, look, action) {
  const element = el("button", { type: "button", class: look }, label);
  element.addEventListener("click", action);
  return element;
}

/** @param {{added: number, removed: number}[]} files */
export function stat(files) {
  const added = files.reduce((sum, file) => sum + file.added, 0);
  const removed = files.reduce((sum, file) => sum + file.removed, 0);
  return el("span", "stat", el("span", "good", `+${added}`), el("span", "bad", `−${removed}`));
}

/**
 * Long text in a box that the keyboard can scroll.
 * @param {string} text
 */
export function output(text) {
  return el("pre", { tabindex: "0" }, text);
}

/** @param {[string, Child][]} pairs those without a value are left out */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const rows = known.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
  return el("dl", "facts", ...rows);
}

/**
 * @param {unknown} error
 * @param {Child} [remedy]
 */
export function problem(error, remedy) {
  const hint = error instanceof Refusal ? error.hint : null;
  const parts = hint?.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
  return el(
    "div",
    "notice bad stack",
    el("strong", {}, sentence(error instanceof Error ? error.message : String(error))),
    parts && el("p", {}, "Hint: ", ...parts),
    remedy,
  );
}

/**
 * Submits on the form's button or on Ctrl-Enter, and not again until `action` is done.
 * @param {HTMLFormElement} form
 * @param {(field: (name: string) => string) => unknown} action
 */
export function onSubmit(form, action) {
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(form);
    whileBusy(form, () => action((name) => String(data.get(name) ?? "").trim()));
  });
}

/**
 * Guards against a second press without disabling anything, which would drop the focus.
 * @param {Element} element
 * @param {() => unknown} action
 */
export async function whileBusy(element, action) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await action();
  } finally {
    element.removeAttribute("aria-busy");
  }
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, verb) {
  const dialog = el("dialog", { "aria-label": question });
  const choices = el(
    "div",
    "buttons end",
    button("Go back", "", () => dialog.close()),
    button(verb, "danger", () => dialog.close("yes")),
  );
  dialog.append(el("div", "stack", el("h2", {}, question), el("p", {}, consequence), choices));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
