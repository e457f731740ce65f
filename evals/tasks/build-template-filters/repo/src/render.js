const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

function escapeHtml(value) {
  return String(value ?? "").replace(/[&<>"]/g, (character) => ENTITIES[character]);
}

function lookUp(path, scope) {
  return path.reduce((value, key) => value?.[key], scope);
}

function renderNode(node, scope) {
  switch (node.type) {
    case "text":
      return node.text;
    case "output":
      return escapeHtml(lookUp(node.path, scope));
    case "if":
      return lookUp(node.path, scope) ? render(node.body, scope) : "";
    case "each": {
      const items = lookUp(node.path, scope) ?? [];
      return items.map((item) => render(node.body, { ...scope, [node.name]: item })).join("");
    }
  }
}

export function render(nodes, scope) {
  return nodes.map((node) => renderNode(node, scope)).join("");
}
