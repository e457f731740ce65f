/** The number of characters stored in a folder. */
export function usage(notes, folder) {
  const pattern = new RegExp(`^${folder}`);
  return notes
    .entries()
    .filter(([path]) => pattern.test(path))
    .reduce((total, [, text]) => total + text.length, 0);
}
