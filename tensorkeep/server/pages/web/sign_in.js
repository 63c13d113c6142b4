// Stands in for any view until the server knows who is calling.

import {signIn} from './api.js';
import {div, html} from './dom.js';
import {refresh} from './routes.js';
import {field, form, panel} from './widgets.js';

export function signInView() {
  const token = html('input', {
    type: 'password',
    required: true,
    autocomplete: 'off',
  });
  // `autofocus` acts only once in a document, and not after signing out.
  requestAnimationFrame(() => token.focus());
  const submit = async () => {
    await signIn(token.value.trim());
    refresh();
  };
  return div(
    'narrow',
    panel(
      '',
      html('h1', {}, 'Sign in'),
      div('faint', 'Use the token that you give to the CLI. It stays in this tab.'),
      form(field('Token', token), 'Sign in', submit),
    ),
  );
}
