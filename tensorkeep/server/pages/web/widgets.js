// The parts that several views have.

import {div, fill, html, span} from './dom.js';
import {linkTo} from './routes.js';
import {button, messageOf, paged} from './states.js';

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function panel(title, ...content) {
  return html('section', {class: 'panel'}, title && html('h2', {}, title), div('stack', content));
}

export function pills(/** @type {string[]} */ names = []) {
  return names.map((name) => span('pill', name));
}

export function versionLink(/** @type {string} */ ref, label = ref) {
  return html('a', {href: linkTo('version', ref)}, label);
}

/** @param {[string, Content][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== undefined && value !== false);
  return html(
    'dl',
    {},
    given.map(([name, value]) => [html('dt', {}, name), html('dd', {}, value)]),
  );
}

/** @param {Content[]} cells */
export function row(...cells) {
  return html(
    'tr',
    {},
    cells.map((cell) => html('td', {}, cell)),
  );
}

export function table(/** @type {Content[]} */ headings, /** @type {Element} */ body) {
  const head = html(
    'tr',
    {},
    headings.map((heading) => html('th', {scope: 'col'}, heading)),
  );
  return div('scroll', html('table', {}, html('thead', {}, head), body));
}

/**
 * @param {string[]} headings
 * @param {Parameters<typeof paged>[1]} getPage
 * @param {Content} ifEmpty
 */
export async function pagedTable(headings, getPage, ifEmpty) {
  const body = html('tbody');
  const footer = await paged(body, getPage);
  if (!body.hasChildNodes()) return ifEmpty;
  return [table(headings, body), footer.hasChildNodes() && footer];
}

/**
 * A row of links, and the content of the one that `route` chose.
 * @param {Route} route
 * @param {Record<string, (() => Content)|undefined>} views By their labels.
 */
export function tabs(route, views) {
  const labels = Object.keys(views).filter((label) => views[label]);
  const chosen =
    labels.find((label) => label.toLowerCase() === route.params.get('tab')) ?? labels[0];
  const links = labels.map((label) =>
    html(
      'a',
      {
        href: linkTo(route.view, route.ref, {tab: label.toLowerCase()}),
        'aria-current': label === chosen && 'page',
      },
      label,
    ),
  );
  return [html('nav', {class: 'tabs', 'aria-label': 'Sections'}, links), views[chosen]?.()];
}

/**
 * A menu, if there is a choice to make.
 * @param {string} label
 * @param {string[]} options
 * @param {string} chosen
 * @param {(option: string) => string} linkOf
 */
export function chooser(label, options, chosen, linkOf) {
  const select = html(
    'select',
    {},
    options.map((value) => html('option', {value, selected: value === chosen}, value)),
  );
  select.onchange = () => location.assign(linkOf(select.value));
  return options.length > 1 && html('label', {class: 'row'}, label, select);
}

export function copyable(/** @type {string} */ label, /** @type {string} */ text) {
  const lines = html('pre', {}, text);
  const copy = button('Copy', () => {
    // Plain HTTP to another host gets no clipboard, which leaves the selection.
    getSelection()?.selectAllChildren(lines);
    navigator.clipboard?.writeText(text).then(() => fill(copy, 'Copied'));
  });
  return div('copy', div('row spread', span('faint', label), copy), lines);
}

/** @param {[string, number][]} parts Each one's class, and its share of 1. */
export function bar(parts) {
  return div(
    'bar',
    parts.map(([classes, share]) => {
      const part = div(classes);
      part.style.width = `${100 * Math.min(share || 0, 1)}%`;
      return part;
    }),
  );
}

/** @param {{classes: string, sign?: string, label: string}[]} keys */
export function legend(keys) {
  return div(
    'row legend',
    keys.map(({classes, sign, label}) => span('', span(`cell ${classes}`, sign), label)),
  );
}

export function field(/** @type {string} */ label, /** @type {HTMLInputElement} */ input) {
  return html('label', {class: 'field'}, label, input);
}

/**
 * If `submit` fails, the form stays and says why.
 * @param {Content} fields
 * @param {string} verb
 * @param {() => Promise<void>} submit
 * @param {Content} otherButtons
 */
export function form(fields, verb, submit, otherButtons = []) {
  const problem = div('bad');
  const confirm = html('button', {class: 'primary'}, verb);
  const element = html('form', {class: 'stack'}, fields, div('row', confirm, otherButtons));
  problem.setAttribute('role', 'alert');
  element.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    await submit().catch((error) => {
      fill(problem, messageOf(error));
      element.append(problem);
    });
    confirm.disabled = false;
  };
  return element;
}
