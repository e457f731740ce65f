/** The role that a list of `{ folder, role }` shares gives for a note. */
export function roleFor(shares, path) {
  const applicable = shares.filter(({ folder }) => path.slice(0, folder.length) === folder);
  applicable.sort((a, b) => b.folder.split("/").length - a.folder.split("/").length);
  return applicable[0]?.role ?? "none";
}
