export async function collect(source) {
  const items = [];
  for await (const item of source) items.push(item);
  return items;
}

export async function some(source, test) {
  for await (const item of source) {
    if (test(item)) return true;
  }
  return false;
}

export async function* map(source, change) {
  for await (const item of source) yield change(item);
}
