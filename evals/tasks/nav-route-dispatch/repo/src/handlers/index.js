export * from "./sessions.js";
export { deleteTokens, revokeAll as endSessions, clearCollection } from "./credentials.js";

export function notAllowed() {
  return { status: 405 };
}
