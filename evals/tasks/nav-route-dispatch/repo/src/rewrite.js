const RULES = [
  [/\/+$/, ""],
  [/^\/api\/v1\/accounts\b/, "/api/v1/users"],
  [/^\/api\/v1\b/, "/api/v2"],
  [/^\/api\/v1\/users\/me\/tokens$/, "/api/v2/keys"],
  [/^(\/api\/v2\/users\/[^/]+)\/tokens$/, "$1/sessions"],
];

export function rewrite(request) {
  const path = RULES.reduce((current, [from, to]) => current.replace(from, to), request.path);
  return { ...request, path, legacy: request.path.startsWith("/api/v1/") };
}
