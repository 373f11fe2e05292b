// Builds elements. A string can only ever become a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** Controls and direction marks, which could hide text or turn it around. The joiners spell Persian and emoji. */
const unseen = /(?![\n\t\u200c]|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @param {string} text */
export function inert(text) {
  return text.replaceAll("\r\n", "\n").replace(unseen, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((c) => (c instanceof Node ? c : c || c === 0 ? inert(String(c)) : [])));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes Those that are functions listen for the event of their name.
 */
function dress(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value !== undefined) element.setAttribute(key, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(dress(document.createElement(tag), attributes), ...children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/**
 * Makes an element's children look like the given ones, and leaves alone those that
 * already do, so that a refresh disturbs neither the focus nor a selection. Nodes are
 * reused, so they must have no listeners of their own.
 * @param {Element} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  morph(element, h("div", {}, ...children));
}

/**
 * @param {Node} old
 * @param {Node} next
 */
function morph(old, next) {
  const wanted = [...next.childNodes];
  wanted.forEach((node, i) => {
    const there = old.childNodes[i];
    if (!there) old.appendChild(node);
    else if (there.cloneNode().isEqualNode(node.cloneNode())) morph(there, node);
    else there.replaceWith(node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}
