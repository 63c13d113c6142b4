// What a part of a page shows while it loads, when it is empty, and if it fails.

import {ApiError, session, signOut} from './api.js';
import {append, div, fill, html} from './dom.js';
import {refresh} from './routes.js';

/** @param {Content[]} content */
export function empty(...content) {
  return html('p', {class: 'state'}, content);
}

export function messageOf(/** @type {unknown} */ error) {
  const text = error instanceof Error ? error.message : String(error);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

export function button(/** @type {string} */ label, /** @type {() => unknown} */ action) {
  const element = html('button', {type: 'button'}, label);
  element.onclick = action;
  return element;
}

/**
 * Fills `place` with what `make` gives, once that has come.
 * @param {() => Promise<Content>} make
 */
export function loading(make, place = div('stack')) {
  // If `place` is given newer content meanwhile, this is no longer in it.
  const waiting = html('p', {class: 'state loading', role: 'status'}, 'Loading…');
  fill(place, waiting);
  make()
    .catch((error) => {
      if (session && error instanceof ApiError && error.status === 401) {
        signOut();
        refresh();
      }
      return html(
        'p',
        {class: 'state', role: 'alert'},
        messageOf(error),
        ' ',
        button('Try again', () => loading(make, place)),
      );
    })
    .then((content) => {
      if (waiting.parentNode) fill(place, content);
    });
  return place;
}

/**
 * Appends the first page of a list to `list`, and one more for each press of a
 * button. Returns the place of that button.
 * @param {Element} list
 * @param {(token?: string) => Promise<[Content, string|undefined]>} getPage
 *     Gives the items, and the token of the next page.
 */
export async function paged(list, getPage) {
  const footer = div('');
  /** @return {Promise<Content>} */
  const addPage = async (/** @type {string|undefined} */ token) => {
    const [items, next] = await getPage(token);
    const last = list.lastElementChild;
    append(list, items);
    // The button had the focus, and is gone.
    last?.nextElementSibling?.querySelector('a')?.focus();
    return next && button('Show more', () => loading(() => addPage(next), footer));
  };
  fill(footer, await addPage(undefined));
  return footer;
}
