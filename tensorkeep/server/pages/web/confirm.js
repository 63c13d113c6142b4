// The dialog before any change to the store.

import {html} from './dom.js';
import {refresh} from './routes.js';
import {button} from './states.js';
import {form} from './widgets.js';

/**
 * @param {string} title
 * @param {Content} fields
 * @param {string} verb
 * @param {() => Promise<unknown>} change
 */
export function confirmChange(title, fields, verb, change) {
  const dialog = html('dialog', {class: 'panel', 'aria-label': title}, html('h2', {}, title));
  const submit = async () => {
    await change();
    refresh();
  };
  dialog.append(
    form(
      fields,
      verb,
      submit,
      button('Cancel', () => dialog.close()),
    ),
  );
  dialog.onclose = () => dialog.remove();
  // There, it goes when the view does.
  document.querySelector('main')?.append(dialog);
  dialog.showModal();
}
