/** The wait in milliseconds before each retry. */
export function delays(retries) {
  const waits = [];
  do {
    waits.push(100 * 2 ** waits.length);
  } while (waits.length < retries);
  return waits;
}
