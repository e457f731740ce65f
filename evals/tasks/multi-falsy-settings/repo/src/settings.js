import { DEFAULTS } from "./schema.js";
import { fromEnvironment, fromFlags } from "./sources.js";

export function resolve({ argv = [], env = {}, file = {} }) {
  const layers = [fromFlags(argv), fromEnvironment(env), file, DEFAULTS];
  return Object.fromEntries(
    Object.keys(DEFAULTS).map((name) => [name, layers.find((layer) => layer[name])[name]]),
  );
}
