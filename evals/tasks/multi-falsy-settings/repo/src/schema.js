export const DEFAULTS = {
  retries: 3,
  timeout: 30,
  verify: true,
  prefix: "uploads/",
};

/** Converts the text of a flag or variable to the type of its setting. */
export function convert(name, text) {
  switch (typeof DEFAULTS[name]) {
    case "number":
      if (!/^\d+$/.test(text)) throw new Error(`${name} must be a whole number`);
      return Number(text);
    case "boolean":
      return Boolean(text);
    case "string":
      return text;
    default:
      throw new Error(`unknown setting: ${name}`);
  }
}
