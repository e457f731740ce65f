import { slugify as oldSlug } from "./legacy/slug.js";
import { slugify } from "./text/slug.js";

export function articlePath(title) {
  return `/articles/${slugify(title)}`;
}

export function redirects(titles) {
  return new Map(titles.map((title) => [`/${oldSlug(title)}.html`, articlePath(title)]));
}
