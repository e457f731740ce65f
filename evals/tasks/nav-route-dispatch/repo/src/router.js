function compile(pattern) {
  const source = pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)").replace(/\*$/, ".*");
  return new RegExp(`^${source}$`);
}

export class Router {
  #routes = [];

  add(method, pattern, handler) {
    this.#routes.unshift({ method, matcher: compile(pattern), handler });
  }

  /** A handler that returns nothing passes the request on to the next match. */
  dispatch(request) {
    for (const { method, matcher, handler } of this.#routes) {
      const match = method === request.method && matcher.exec(request.path);
      const response = match && handler({ ...request, params: { ...match.groups } });
      if (response) return response;
    }
    return undefined;
  }
}
