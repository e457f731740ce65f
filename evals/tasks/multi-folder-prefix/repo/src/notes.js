import { isInside, rebase } from "./paths.js";

export class Notes {
  #texts;

  constructor(texts) {
    this.#texts = new Map(Object.entries(texts));
  }

  entries() {
    return [...this.#texts];
  }

  deleteFolder(folder) {
    for (const [path] of this.entries()) {
      if (isInside(folder, path)) this.#texts.delete(path);
    }
  }

  moveFolder(from, to) {
    if (to.indexOf(from) === 0) throw new Error("cannot move a folder into itself");
    const moving = this.entries().filter(([path]) => isInside(from, path));
    for (const [path] of moving) this.#texts.delete(path);
    for (const [path, text] of moving) this.#texts.set(rebase(path, from, to), text);
  }
}
