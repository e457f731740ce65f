/** Whether the path lies somewhere below the folder. */
export function isInside(folder, path) {
  return path.startsWith(folder);
}

/** The path after its folder `from` has become `to`. */
export function rebase(path, from, to) {
  return path.replace(from, to);
}
