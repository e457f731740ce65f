function revokeAll({ params }) {
  return { status: 200, body: { user: params.id, ended: "passwords" } };
}

function revokeGrants({ params }) {
  return { status: 200, body: { user: params.id, ended: "grants" } };
}

export function deleteTokens() {
  return { status: 200, body: { ended: "tokens" } };
}

export function clearCollection({ params }) {
  return { status: 200, body: { user: params.id, ended: params.collection } };
}

export { revokeAll as resetPasswords, revokeGrants as revokeAll };
