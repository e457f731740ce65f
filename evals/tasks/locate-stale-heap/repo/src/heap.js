import { siftDown, siftUp } from "./sift.js";

/** A binary min-heap. */
export class Heap {
  #items = [];
  #compare;

  constructor(compare) {
    this.#compare = compare;
  }

  push(item) {
    this.#items.push(item);
    siftUp(this.#items, this.#items.length - 1, this.#compare);
  }

  pop() {
    return this.#items.length > 0 ? this.removeAt(0) : undefined;
  }

  extract(test) {
    const index = this.#items.findIndex(test);
    return index < 0 ? undefined : this.removeAt(index);
  }

  /** Removes the item at any index and restores the heap order. */
  removeAt(index) {
    const item = this.#items[index];
    const last = this.#items.pop();
    if (index < this.#items.length) {
      this.#items[index] = last;
      siftDown(this.#items, index, this.#compare);
    }
    return item;
  }
}
