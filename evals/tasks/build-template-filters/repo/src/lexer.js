export class TemplateError extends Error {
  constructor(message, line) {
    super(`line ${line}: ${message}`);
    this.line = line;
  }
}

/** Splits a template into text and the trimmed insides of its tags. */
export function tokenize(source) {
  const tokens = [];
  let line = 1;
  for (const [at, piece] of source.split(/\{\{(.*?)\}\}/s).entries()) {
    if (at % 2 === 1) {
      tokens.push({ kind: "tag", text: piece.trim(), line });
    } else if (piece.includes("{{")) {
      const before = piece.slice(0, piece.indexOf("{{"));
      throw new TemplateError("unclosed tag", line + countLines(before));
    } else if (piece) {
      tokens.push({ kind: "text", text: piece, line });
    }
    line += countLines(piece);
  }
  return tokens;
}

function countLines(text) {
  return text.split("\n").length - 1;
}
