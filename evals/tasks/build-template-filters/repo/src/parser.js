import { TemplateError } from "./lexer.js";

const PATH = /^[A-Za-z_]\w*(\.\w+)*$/;

function parsePath(text, line) {
  if (!PATH.test(text)) throw new TemplateError(`bad variable "${text}"`, line);
  return text.split(".");
}

function parseBlock(text, line) {
  const each = /^#each\s+(\S+)\s+as\s+(\w+)$/.exec(text);
  if (each) return { type: "each", path: parsePath(each[1], line), name: each[2], body: [], line };
  const condition = /^#if\s+(.+)$/.exec(text);
  if (condition) return { type: "if", path: parsePath(condition[1], line), body: [], line };
  throw new TemplateError(`bad block "${text}"`, line);
}

export function parse(tokens) {
  const open = [{ type: "root", body: [] }];
  for (const { kind, text, line } of tokens) {
    const parent = open.at(-1);
    if (kind === "text") {
      parent.body.push({ type: "text", text });
    } else if (text.startsWith("#")) {
      const block = parseBlock(text, line);
      parent.body.push(block);
      open.push(block);
    } else if (text.startsWith("/")) {
      if (open.length === 1 || text !== `/${parent.type}`) {
        throw new TemplateError(`unexpected ${text}`, line);
      }
      open.pop();
    } else {
      parent.body.push({ type: "output", path: parsePath(text, line) });
    }
  }
  const last = open.at(-1);
  if (open.length > 1) throw new TemplateError(`unclosed #${last.type}`, last.line);
  return last.body;
}
