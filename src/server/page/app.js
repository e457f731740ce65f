// The entry point: signing in, the address, polling, and the form for a new task.

import { coalesced, get, post, token } from "./api.js";
import { button, byId, el, fill, onSubmit, problem } from "./dom.js";
import { RunList } from "./list.js";
import { RunView } from "./run.js";
import { count, folderName, need } from "./words.js";

/** @typedef {import("./types.js").Run} Run */

const POLL_MS = 2000;
const LISTED_AT_ONCE = 500;
const FOLDERS_MAX = 5;

const app = byId("app", HTMLElement);
const main = byId("main", HTMLElement);
const filter = byId("filter", HTMLInputElement);
const offline = byId("offline", HTMLElement);
const signIn = byId("sign-in", HTMLFormElement);
const newTask = byId("new-task", HTMLButtonElement);
const taskDialog = byId("task-dialog", HTMLDialogElement);
const taskForm = byId("task-form", HTMLFormElement);
const taskProblem = byId("task-problem", HTMLElement);
const greeting = el("h1");

let limit = LISTED_AT_ONCE;
/** @type {Run[]} */
let runs = [];
/** @type {RunView | undefined} */
let view;

const list = new RunList(byId("runs", HTMLElement), filter, () => {
  limit += LISTED_AT_ONCE;
  poll();
});

const poll = coalesced(async () => {
  if (document.hidden || app.hidden) return;
  try {
    /** @type {Run[]} */
    const latest = await get(`?limit=${limit}`);
    const hasOlder = latest.length >= limit;
    // A request for approval must not drop out of sight, however old its run is.
    /** @type {Run[]} */
    const waiting = hasOlder ? await get("?status=waiting_approval") : [];
    runs = [...new Map([...latest, ...waiting].map((run) => [run.run_id, run])).values()];
    list.update(runs, hasOlder);
  } catch (error) {
    offline.title = error instanceof Error ? error.message : "";
    offline.hidden = app.hidden;
    return;
  }
  offline.hidden = true;
  view?.compare(runs);
  const needy = runs.filter(need).length;
  document.title = needy ? `(${needy}) codeagent` : "codeagent";
  const calm = runs.length ? "Nothing needs you" : "Start your first task";
  fill(greeting, needy ? `${count(needy, "run")} need${needy === 1 ? "s" : ""} you` : calm);
});

function welcome() {
  const about = "A task runs in a worktree of its own. Your checkout changes when you apply it.";
  const keys = Object.entries({ n: "new task", "/": "filter", "↑ ↓": "move in the list" }).map(
    ([key, effect]) => el("span", {}, el("kbd", {}, key), ` ${effect}`),
  );
  return el(
    "div",
    "welcome stack",
    el("img", { src: "icon.svg", alt: "", width: "44", height: "44" }),
    greeting,
    el("p", "muted", about),
    el("p", "keys muted", ...keys),
  );
}

/** Any fragment that is not one of the page's own addresses is a token. */
function route() {
  if (location.hash && !/^#\/(runs\/.*)?$/.test(location.hash)) {
    token.set(location.hash.slice(1));
    history.replaceState(null, "", location.pathname);
  }
  const signedIn = !!token.get();
  signIn.hidden = signedIn;
  app.hidden = newTask.hidden = !signedIn;
  const id = (signedIn && location.hash.match(/^#\/runs\/([\w.-]+)$/)?.[1]) || "";
  const left = view?.id;
  view?.close();
  view = id ? new RunView(id, poll) : undefined;
  app.classList.toggle("reading", !!view);
  fill(main, view?.root ?? welcome());
  main.scrollTop = 0;
  list.select(id);
  if (!signedIn) signIn.querySelector("input")?.focus();
  else if (view) view.heading.focus();
  else if (left) list.rows.get(left)?.link.focus();
  poll();
}

function openTaskForm() {
  const dir = /** @type {HTMLInputElement} */ (taskForm.elements.namedItem("dir"));
  const folders = [...new Set(runs.map((run) => run.dir))].slice(0, FOLDERS_MAX);
  dir.value ||= view?.run?.dir ?? folders[0] ?? "";
  const offers = folders.map((folder) => {
    const offer = button(folderName(folder), "chip", () => (dir.value = folder));
    offer.title = folder;
    return offer;
  });
  fill(byId("folders", HTMLElement), ...offers);
  fill(taskProblem);
  taskDialog.showModal();
}

onSubmit(taskForm, async (field) => {
  const number = (/** @type {string} */ name) => (field(name) ? Number(field(name)) : null);
  try {
    /** @type {Run} */
    const run = await post("", {
      task: field("task"),
      dir: field("dir"),
      model: field("model") || null,
      checks: field("checks").match(/\S.*/g) ?? [],
      max_steps: number("max_steps"),
      max_cost: number("max_cost"),
    });
    taskForm.reset();
    taskDialog.close();
    location.hash = `#/runs/${run.run_id}`;
  } catch (error) {
    fill(taskProblem, problem(error));
  }
});

onSubmit(signIn, (field) => {
  token.set(field("token"));
  signIn.reset();
  route();
});

addEventListener("refused", () => {
  token.forget();
  taskDialog.close();
  byId("refused", HTMLElement).hidden = false;
  route();
});

addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (typing || app.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") filter.focus();
  else if (event.key === "n") openTaskForm();
  else return;
  event.preventDefault();
});

document.addEventListener("visibilitychange", () => {
  view?.listen();
  poll();
});

newTask.addEventListener("click", openTaskForm);
byId("task-close", HTMLElement).addEventListener("click", () => taskDialog.close());
addEventListener("hashchange", route);
setInterval(poll, POLL_MS);
route();
