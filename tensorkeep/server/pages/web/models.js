// The list of models.

import {server} from './api.js';
import {div, html} from './dom.js';
import * as format from './format.js';
import {linkTo, replaceLink} from './routes.js';
import {empty, loading} from './states.js';
import {pagedTable, panel, row, versionLink} from './widgets.js';

const TYPING_PAUSE_MS = 150;

function modelRow(/** @type {Version} */ newest) {
  return row(
    html('a', {class: 'wraps', href: linkTo('model', newest.model)}, newest.model),
    versionLink(newest.ref, `@${newest.number}`),
    format.bytes(newest.size),
    format.time(newest.createTime),
    newest.author,
  );
}

function modelTable(/** @type {string} */ contains) {
  const none = contains
    ? empty(`No model's name has “${contains}”.`)
    : empty('No models yet. Store one with ', html('code', {}, 'tensorkeep push FOLDER team/name'));
  return pagedTable(
    ['Model', 'Newest', 'Size', 'Written', 'By'],
    async (pageToken) => {
      const page = await server.ListModels({contains, pageSize: 50, pageToken});
      return [page.newest?.map(modelRow), page.nextPageToken];
    },
    none,
  );
}

export async function modelsView(/** @type {Route} */ route) {
  const search = html('input', {
    type: 'search',
    value: route.params.get('q') ?? '',
    placeholder: 'Search by name',
    'aria-label': 'Search by name',
  });
  const find = () => modelTable(search.value.trim());
  const found = loading(find);
  let timer = 0;
  search.oninput = () => {
    clearTimeout(timer);
    replaceLink(linkTo('', '', {q: search.value}));
    timer = setTimeout(() => loading(find, found), TYPING_PAUSE_MS);
  };
  return [div('row spread', html('h1', {}, 'Models'), search), panel('', found)];
}
