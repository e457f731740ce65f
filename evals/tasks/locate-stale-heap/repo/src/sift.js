/** Moves an item towards the root until its parent is not larger. */
export function siftUp(items, start, compare) {
  for (let index = start; index > 0; ) {
    const parent = (index - 1) >> 1;
    if (compare(items[parent], items[index]) <= 0) return;
    [items[parent], items[index]] = [items[index], items[parent]];
    index = parent;
  }
}

/** Moves an item towards the leaves until no child is smaller. */
export function siftDown(items, start, compare) {
  for (let index = start; ; ) {
    let least = index;
    for (const child of [2 * index + 1, 2 * index + 2]) {
      if (child < items.length && compare(items[child], items[least]) < 0) least = child;
    }
    if (least === index) return;
    [items[least], items[index]] = [items[index], items[least]];
    index = least;
  }
}
