function* freeNames(nodes, bound) {
  for (const node of nodes) {
    if (node.type === "text") continue;
    if (!bound.includes(node.path[0])) yield node.path[0];
    if (node.type === "if") yield* freeNames(node.body, bound);
    if (node.type === "each") yield* freeNames(node.body, [...bound, node.name]);
  }
}

/** The top-level names that the caller has to supply, sorted. Loop variables are not among them. */
export function variables(nodes) {
  return [...new Set(freeNames(nodes, []))].sort();
}
