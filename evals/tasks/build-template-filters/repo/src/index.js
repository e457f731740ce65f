import { tokenize } from "./lexer.js";
import { parse } from "./parser.js";
import { render } from "./render.js";
import { variables } from "./variables.js";

export { TemplateError } from "./lexer.js";

export function compile(source) {
  const nodes = parse(tokenize(source));
  return { variables: variables(nodes), render: (data) => render(nodes, data) };
}
