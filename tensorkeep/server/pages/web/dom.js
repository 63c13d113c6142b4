// Makes elements. A string always becomes text, never markup.

/** @typedef {Record<string, string|number|boolean|undefined>} Attributes */

/**
 * @param {Content} content
 * @return {(Node|string)[]}
 */
function nodesOf(content) {
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  return content ? [content] : [];
}

/** Replaces all that is in `parent`. */
export function fill(/** @type {Element} */ parent, /** @type {Content} */ content) {
  parent.replaceChildren();
  append(parent, content);
}

export function append(/** @type {Element} */ parent, /** @type {Content} */ content) {
  for (const node of nodesOf(content)) parent.append(node);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes Those that are false or undefined are left out.
 * @param {Content} content
 */
function dress(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) {
      element.setAttribute(name, String(value));
    }
  }
  append(element, content);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function html(name, attributes = {}, ...content) {
  return dress(document.createElement(name), attributes, content);
}

/**
 * @param {keyof SVGElementTagNameMap} name
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function svg(name, attributes, ...content) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', name);
  return dress(element, attributes, content);
}

/**
 * @param {string} classes
 * @param {Content[]} content
 */
export function div(classes, ...content) {
  return html('div', {class: classes}, content);
}

/**
 * @param {string} classes
 * @param {Content[]} content
 */
export function span(classes, ...content) {
  return html('span', {class: classes}, content);
}
