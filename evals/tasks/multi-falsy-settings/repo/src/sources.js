import { convert, DEFAULTS } from "./schema.js";

export function fromFlags(argv) {
  const settings = {};
  for (const argument of argv) {
    const [, name, text] = /^--(\w+)(?:=(.*))?$/.exec(argument) ?? [];
    // A bare flag such as --verify switches its setting on.
    settings[name] = convert(name, text || "true");
  }
  return settings;
}

export function fromEnvironment(env) {
  const settings = {};
  for (const name of Object.keys(DEFAULTS)) {
    const text = env[`UPLOAD_${name.toUpperCase()}`];
    if (text) settings[name] = convert(name, text);
  }
  return settings;
}
