// Builds elements. A string always becomes a text node, so nothing here can turn into markup.

const PROPERTIES = new Set(["value", "checked", "open"]);
// Characters that are invisible or reorder their neighbours, and so can make one text look like another.
const HIDDEN = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

const revealed = text => text.replace(HIDDEN, found => `\\u{${found.codePointAt(0).toString(16)}}`);

// h("a.button.primary", {href, onclick}, ...children). The attributes may be left out.
export const h = (tag, ...rest) => build(name => document.createElement(name), tag, rest);

export const svg = (tag, ...rest) =>
  build(name => document.createElementNS("http://www.w3.org/2000/svg", name), tag, rest);

// Replaces an element's children. Lists are flattened, and null, undefined and false left out.
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(typeof child === "string" ? revealed(child) : child);
  }
  element.replaceChildren(fragment);
  return element;
}

// Like replaceChildren, but those that stay are not moved.
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (key === "class") classes.push(value);
    else if (key === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (PROPERTIES.has(key)) element[key] = value;
    else element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  return fill(element, rest);
}
