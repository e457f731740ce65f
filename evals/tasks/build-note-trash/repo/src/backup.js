import { Notebook } from "./notebook.js";

export function save(notebook) {
  return JSON.stringify({ notes: notebook.all() });
}

export function load(text, now) {
  const { notes } = JSON.parse(text);
  const notebook = new Notebook(now);
  for (const note of notes) notebook.notes.set(note.id, note);
  notebook.nextId = Math.max(0, ...notebook.notes.keys()) + 1;
  return notebook;
}
