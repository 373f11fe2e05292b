// Builds DOM elements. A string only ever becomes a text node or an attribute's value, so it cannot inject markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Matches control characters and direction marks, which could hide text or reverse it.
 * The zero-width joiner and non-joiner are allowed, because Persian and emoji need them.
 */
const invisible = /(?![\n\t\u200c]|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/**
 * Replaces invisible characters with visible escapes.
 * @param {string} text
 */
export function inert(text) {
  return text.replaceAll("\r\n", "\n").replace(invisible, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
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
 * @param {Attributes} attributes A value that is a function becomes a listener for the event of that name.
 */
function setAttributes(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value !== undefined) element.setAttribute(key, value === true ? "" : String(value));
  }
  return element;
}

/**
 * Creates an HTML element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(setAttributes(document.createElement(tag), attributes), ...children);
}

/**
 * Creates an SVG element.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/**
 * Changes an element's children to match the given ones. Children that already match are left in place, so that
 * a refresh keeps the focus and the text selection. Since old nodes are reused, the children must have no listeners.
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
    const current = old.childNodes[i];
    if (!current) old.appendChild(node);
    else if (current.cloneNode().isEqualNode(node.cloneNode())) morph(current, node);
    else current.replaceWith(node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}
