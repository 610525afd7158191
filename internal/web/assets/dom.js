// Builds elements. A string child is always text, and never markup.

const present = (children) => children.flat(Infinity).filter((c) => c != null && c !== false);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// fill replaces only those of a node's children that differ, so that an update spares selected text.
// The focus stays on the element that has the same data-key.
export function fill(node, ...children) {
  const focus = node.contains(document.activeElement) && document.activeElement.dataset.key;
  const fresh = present(children).map((c) => (c instanceof Node ? c : new Text(c)));
  if (fresh.length !== node.childNodes.length) node.replaceChildren(...fresh);
  else [...node.childNodes].forEach((old, i) => old.isEqualNode(fresh[i]) || old.replaceWith(fresh[i]));
  if (focus) node.querySelector(`[data-key="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
}

// mount makes child the only child of node, unless it already is.
export function mount(node, child) {
  if (node.firstChild !== child) node.replaceChildren(child);
}
