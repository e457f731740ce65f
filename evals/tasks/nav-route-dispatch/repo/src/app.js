import { rewrite } from "./rewrite.js";
import { router } from "./routes.js";

export function handle(method, path) {
  const request = rewrite({ method, path, legacy: false });
  return router.dispatch(request) ?? { status: 404 };
}
