import { articlePath } from "./routes.js";

/** A plain-text sitemap: each address once, sorted. */
export function sitemap(origin, titles) {
  const paths = new Set(titles.map(articlePath));
  return [...paths]
    .sort()
    .map((path) => `${origin}${path}\n`)
    .join("");
}
