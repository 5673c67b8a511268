// Small helpers for building the page. Text only ever enters through textContent or attributes.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const fromTemplate = (id) => $(`#${id}`).content.firstElementChild.cloneNode(true);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

/** Assigns only what differs, so that screen readers are not told the same thing twice. */
export function update(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (node[name] !== value) node[name] = value;
  }
}

/** Sets the children, moving as few as it can, since a moved element loses focus. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

const builtFor = new WeakMap();

/** Builds an element's children afresh, but only when `key` has changed. */
export function rebuild(parent, key, build) {
  const text = JSON.stringify(key);
  if (builtFor.get(parent) === text) return;
  builtFor.set(parent, text);
  parent.replaceChildren(...build());
}

/** Positions an element over a box of a picture of the given size. */
export function place(node, [x0, y0, x1 = x0, y1 = y0], [width, height]) {
  const shares = { x: x0 / width, y: y0 / height, w: (x1 - x0) / width, h: (y1 - y0) / height };
  for (const [name, share] of Object.entries(shares)) node.style.setProperty(`--${name}`, `${100 * share}%`);
  return node;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
