// Shows the view that the link names.

import {ApiError, cancelCalls, resumeSession, session, signOut} from './api.js';
import {compareView} from './compare.js';
import {fill, html, span} from './dom.js';
import {modelView} from './model.js';
import {modelsView} from './models.js';
import {currentRoute, linkTo, refresh} from './routes.js';
import {signInView} from './sign_in.js';
import {button, empty, loading} from './states.js';
import {storeView} from './store.js';
import {versionView} from './version.js';

/** @type {Map<string, (route: Route) => Promise<Content>>} */
const VIEWS = new Map(
  Object.entries({
    '': modelsView,
    model: modelView,
    version: versionView,
    compare: compareView,
    store: storeView,
  }),
);

const main = document.getElementsByTagName('main')[0];
const navigation = document.getElementsByTagName('nav')[0];

function siteLinks(/** @type {Route} */ route) {
  const link = (/** @type {string} */ view, /** @type {string} */ label) =>
    html('a', {href: linkTo(view), 'aria-current': view === route.view && 'page'}, label);
  const leave = () => {
    signOut();
    refresh();
  };
  return (
    session && [
      link('', 'Models'),
      link('store', 'Store'),
      !session.open && [span('account', session.name), button('Sign out', leave)],
    ]
  );
}

/** @return {Promise<Content>} */
async function viewOf(/** @type {Route} */ route) {
  try {
    await resumeSession();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return signInView();
    throw error;
  } finally {
    fill(navigation, siteLinks(route));
  }
  const view = VIEWS.get(route.view);
  return view ? view(route) : empty('There is no such page.');
}

function show() {
  const route = currentRoute();
  cancelCalls();
  document.title = route.ref ? `${route.ref} · Tensorkeep` : 'Tensorkeep';
  fill(
    main,
    loading(() => viewOf(route)),
  );
}

addEventListener('hashchange', () => {
  show();
  main.focus({preventScroll: true});
});
show();
