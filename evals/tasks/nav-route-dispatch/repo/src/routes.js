import * as handlers from "./handlers/index.js";
import { Router } from "./router.js";

const modernOnly = (handler) => (request) => (request.legacy ? undefined : handler(request));
const numericId = (handler) => (request) =>
  /^\d+$/.test(request.params.id) ? handler(request) : undefined;

export const router = new Router();

router.add("DELETE", "/api/v2/*", handlers.notAllowed);
router.add("DELETE", "/api/v1/accounts/me/tokens", handlers.deleteTokens);
router.add("DELETE", "/api/v2/keys", handlers.deleteTokens);
router.add("DELETE", "/api/v2/users/me/sessions", handlers.endOwnSessions);
router.add("DELETE", "/api/v2/users/:id/sessions", handlers.endSessions);
router.add("DELETE", "/api/v2/users/:id/:collection", numericId(handlers.clearCollection));
router.add("DELETE", "/api/v2/users/me/sessions", modernOnly(handlers.endOtherSessions));
