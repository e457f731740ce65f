export function endSessions({ params }) {
  return { status: 200, body: { user: params.id, ended: "sessions" } };
}

export function endOwnSessions() {
  return { status: 200, body: { user: "me", ended: "sessions" } };
}

export function endOtherSessions() {
  return { status: 200, body: { user: "me", ended: "other sessions" } };
}

export function revokeAll({ params }) {
  return { status: 202, body: { user: params.id, ended: "devices" } };
}
