export function search(notebook, word) {
  const matches = (note) => `${note.title} ${note.text}`.toLowerCase().includes(word.toLowerCase());
  return notebook.all().filter(matches).map((note) => note.id);
}

export function tagCounts(notebook) {
  const counts = new Map();
  for (const note of notebook.notes.values()) {
    for (const tag of note.tags) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  }
  return Object.fromEntries(counts);
}
