export async function count(pool, test) {
  const connection = await pool.acquire();
  return connection
    .select(test)
    .then((rows) => rows.length)
    .finally(() => pool.release(connection));
}

export async function update(pool, id, changes) {
  const connection = await pool.acquire();
  let row;
  try {
    [row] = await connection.select((candidate) => candidate.id === id);
    if (!row) throw new Error(`no ticket ${id}`);
  } catch (error) {
    pool.release(connection);
    throw error;
  }
  pool.release(connection);
  return Object.assign(row, changes);
}

export async function* scan(pool, test) {
  const connection = await pool.acquire();
  try {
    for (const row of await connection.select(test)) yield row;
  } catch (error) {
    pool.release(connection);
    throw error;
  }
  pool.release(connection);
}
