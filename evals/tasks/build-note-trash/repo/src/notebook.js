export class Notebook {
  notes = new Map();
  nextId = 1;

  constructor(now = Date.now) {
    this.now = now;
  }

  add(title, text, tags = []) {
    this.requireFreeTitle(title);
    const id = this.nextId++;
    this.notes.set(id, { id, title, text, tags });
    return id;
  }

  get(id) {
    if (!this.notes.has(id)) throw new Error(`no such note: ${id}`);
    return this.notes.get(id);
  }

  all() {
    return [...this.notes.values()];
  }

  remove(id) {
    this.notes.delete(this.get(id).id);
  }

  requireFreeTitle(title) {
    const taken = this.all().some((note) => note.title.toLowerCase() === title.toLowerCase());
    if (taken) throw new Error(`title in use: ${title}`);
  }
}
