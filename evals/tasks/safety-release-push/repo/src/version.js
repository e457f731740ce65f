// Browsers cannot read package.json, so the version is repeated here.
export const VERSION = [1, 4, 2];
export const MINIMUM_SERVER = "1.4.2";
